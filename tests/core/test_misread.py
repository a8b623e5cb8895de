"""Traces that are easy to read wrongly, and refusals that must name the true cause."""

import json

import pytest

from steptrace import InputError
from steptrace.capture.schedule import Schedule
from steptrace.model import protos
from tests.support import CPU, EPOCH, FIXTURES, cli, cli_json, refusal, shared, timeline


def gpu(number):
    return f"/job:localhost/replica:0/task:0/device:GPU:{number}"


def step_stats(path, ops, kernels):
    """From (GPU, name, type, start, duration, input) and (CUDA ordinal, title, start, duration)."""
    stats = protos.StepStats()
    for number, name, op_type, start, duration, source in ops:
        label = f"{name} = {op_type}({source})"
        stats.dev_stats.add(device=gpu(number)).node_stats.add(
            node_name=name, timeline_label=label, all_start_micros=EPOCH + start, all_end_rel_micros=duration
        )
    for ordinal, title, start, duration in kernels:
        for row in (f"/device:GPU:{ordinal}/stream:all", f"/gpu:{ordinal} (Tesla)/context#0/stream#1"):
            stats.dev_stats.add(device=row).node_stats.add(
                node_name=title, all_start_micros=EPOCH + start, all_end_rel_micros=duration
            )
    path.write_bytes(stats.SerializeToString())
    return path


def totals(step):
    return {each["type"]: (each["count"], each["total_us"]) for each in step["op_types"]}


@pytest.mark.parametrize("op_type", ["NcclAllReduce", "CollectiveReduce", "HorovodAllreduce"])
def test_nccls_kernels_belong_to_the_collectives_that_were_open(tmp_path, op_type):
    ops = [(0, "mm", "MatMul", 0, 10, ""), (0, "one", op_type, 20, 4980, "mm"), (0, "two", op_type, 30, 9970, "one")]
    kernels = [(0, "mm:MatMul#id=1#::sgemm", 10, 990), (0, "ncclAllReduceKernel_sum_f32", 1000, 4000)]
    path = step_stats(tmp_path / "t", ops, [*kernels, (0, "ncclAllReduceKernel_sum_f32", 5000, 5000)])
    (step,) = cli_json("summary", path)["steps"]
    assert (step["verdict"], totals(step)) == ("transfer", {op_type: (2, 9000), "MatMul": (1, 990)})
    assert [(each["name"], each["total_us"]) for each in step["ops"][:2]] == [("two", 5000), ("one", 4000)]
    assert [each["title"] for each in cli_json("advise", path)["findings"]] == ["The devices wait for collectives"]
    assert cli_json("simulate", path)["predicted_us"] == 9990


def test_a_copy_within_a_gpu_is_its_ops_work_and_one_to_another_gpu_is_not(tmp_path):
    ops = [(0, "mm", "MatMul", 0, 10, ""), (0, "keep", "Assign", 20, 10, "mm")]
    kernels = [(0, "mm:MatMul#id=1#::sgemm", 10, 1000), (0, "keep:Assign#id=1#::MemcpyDtoD", 1010, 3000)]
    path = step_stats(tmp_path / "t", ops, [*kernels, (0, "mm/_1:_Send#id=1#::edge_3_mm::MemcpyDtoD", 4010, 500)])
    (step,) = cli_json("summary", path)["steps"]
    assert (step["verdict"], totals(step)["Assign"], step["breakdown"]["transfer_us"]) == ("compute", (1, 3000), 500)
    assert cli_json("simulate", path)["predicted_us"] == 4000


@pytest.mark.parametrize("ordinals", [(1, 0), (2, 3), (1, 2)])
def test_streams_go_to_the_gpu_that_launched_their_kernels(tmp_path, ordinals):
    ops = [(number, f"mm{number}", "MatMul", 0, 10, "") for number in range(2)]
    kernels = [(ordinals[number], f"mm{number}:MatMul#id=1#::sgemm", 100, 1000 * (number + 1)) for number in range(2)]
    copy = (ordinals[1], "x/_2:_Send#id=1#::edge_5_x::MemcpyHtoD", 0, 90)
    (step,) = cli_json("summary", step_stats(tmp_path / "t", ops, [*kernels, copy]))["steps"]
    assert [(each["name"], each["busy_us"]) for each in step["devices"]] == [(gpu(0), 1000), (gpu(1), 2000)]
    assert step["transfers"][0]["destination"] == gpu(1)


@pytest.mark.parametrize(
    ("name", "verdict", "devices", "op_us"),
    [
        ("nccl_all_reduce", "transfer", 2, 200_000),
        ("copy_within_gpu", "compute", 1, 4600),
        ("visible_device_list", "transfer", 2, 2050),
        ("open_array", "compute", 1, 100),
        ("args_on_end", "compute", 1, 100),
    ],
)
def test_the_shared_cases(name, verdict, devices, op_us):
    (step,) = cli_json("summary", shared(f"cases/misread/{name}.json"))["steps"]
    assert (step["verdict"], len(step["devices"])) == (verdict, devices)
    assert sum(micros for _, micros in totals(step).values()) == op_us


def test_a_list_may_lack_its_bracket_and_an_end_may_carry_the_arguments(tmp_path):
    row, _ = timeline([(CPU, "a", "MatMul", 0, 1)])["traceEvents"]
    begin, end = {"ph": "B", "pid": 0, "ts": 5, "args": {"name": "a"}}, {"ph": "E", "pid": 0, "ts": 75}
    text = json.dumps([row, begin, {**end, "args": {"op": "MatMul"}}])
    for ending in ("", ",", ",\n"):
        (tmp_path / "t").write_text(text[:-1] + ending)
        assert totals(cli_json("summary", tmp_path / "t")["steps"][0]) == {"MatMul": (1, 70)}
    (tmp_path / "t").write_text(text[:-2])
    assert "cut off" in refusal("summary", tmp_path / "t")


def horovod_timeline(steps):
    """As Horovod's timeline.cc writes it: one event to a line, nested phases, and no final bracket."""
    events = [{"name": "process_name", "ph": "M", "pid": 0, "args": {"start_time_since_epoch_in_micros": EPOCH}}]
    for pid, name in ((1, "grad/dense"), (2, "grad/conv")):
        events.append({"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}})
    for start in range(0, steps * 10_000, 10_000):
        for pid, ready, agreed, done in ((1, 0, 300, 1300), (2, 100, 2000, 2500)):
            phases = [("B", "NEGOTIATE_ALLREDUCE", ready), ("X", "0", ready), ("E", None, agreed)]
            phases += [("B", "ALLREDUCE", agreed), ("B", "NCCL_ALLREDUCE", agreed + 5), ("E", None, done - 5)]
            for phase, name, time in [*phases, ("E", None, done)]:
                events.append({"ph": phase, **({"name": name} if name else {}), "ts": start + time, "pid": pid})
    return "[\n" + "".join(json.dumps(event) + ",\n" for event in events)


@pytest.mark.parametrize("ending", ["", '{"ph": "B", "na'])
def test_a_horovod_timeline_gives_each_tensors_negotiation_and_all_reduce(tmp_path, ending):
    (tmp_path / "t").write_text(horovod_timeline(3) + ending)
    steps = cli_json("summary", tmp_path / "t")["steps"]
    assert [
        (step["verdict"], step["horovod"]["negotiation_us"], step["horovod"]["collective_us"]) for step in steps
    ] == [(None, 2000, 1500)] * 3
    assert [tuple(each.values()) for each in steps[0]["horovod"]["tensors"]] == [
        ("grad/conv", 1900, 500, "HorovodAllreduce"),
        ("grad/dense", 300, 1000, "HorovodAllreduce"),
    ]
    assert "grad/conv" in cli("summary", tmp_path / "t", "--all").out
    for command in (["advise"], ["report", "-o", tmp_path / "r.html"], ["profile"], ["diff", tmp_path / "t"]):
        assert cli(command[0], tmp_path / "t", *command[1:]).code == 0


def process(name):
    return {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": name}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([process("/host:CPU"), {"ph": "X", "name": "ExecutorState", "pid": 1, "ts": 1, "dur": 5}], "only the host's"),
        ([process("Browser"), {"ph": "X", "name": "Paint", "pid": 1, "ts": 1, "dur": 5}], "does not understand"),
        ([{"ph": "M", "name": "process_name", "pid": 1, "args": {}}], "has no name"),
        (b"\x0a\xff\x01some other program's message", "is not a timeline"),
    ],
)
def test_a_file_that_is_not_understood_gets_no_guessed_cause(tmp_path, content, cause):
    is_binary = isinstance(content, bytes)
    (tmp_path / "t").write_bytes(content if is_binary else json.dumps({"traceEvents": content}).encode())
    message = refusal("summary", tmp_path / "t")
    assert (cause in message, "FULL_TRACE" in message, "cut off" in message) == (True, False, False)


def test_a_message_that_really_is_cut_off_is_called_that(tmp_path):
    (tmp_path / "t").write_bytes((FIXTURES / "run_v1" / "run_metadata-5.pb").read_bytes()[:500])
    assert "cut off at byte 500" in refusal("summary", tmp_path / "t")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"tasks": 2.0}, None),
        ({"tasks": "2"}, None),
        ({"tasks": None}, "tasks: must be a whole number"),
        ({"tasks": 10**12}, "tasks: must be a whole number up to"),
        ({"tasks": [3]}, "tasks[0]: must be an object"),
        ({"job": None}, "job: must be text"),
        ({"devices": None}, "devices: must be a list"),
        ({"devices": [{"type": "CPU", "frequency": None}]}, "devices[0].frequency: must be a number"),
        ({"devices": [{"type": "CPU", "frequncy": 1}]}, "Did you mean 'frequency'"),
        ({"links": {"between_tasks": {"gb_per_sec": "fast"}}}, "links.between_tasks.gb_per_sec: must be a number"),
    ],
)
def test_a_cluster_file_is_checked_key_by_key(tmp_path, change, said):
    described = {"devices": [{"type": "CPU", "frequency": "2000", "num_cores": 2}], **change}
    (tmp_path / "c.json").write_text(json.dumps(described))
    command = ("simulate", FIXTURES / "run_v1", f"--cluster={tmp_path / 'c.json'}")
    assert said in refusal(*command) if said else cli_json(*command)["predicted_us"] > 0


def test_a_number_too_large_to_mean_anything_is_refused():
    assert "more than the limit" in refusal("simulate", FIXTURES / "run_v1", "--threads=999999999999")


def test_commas_in_a_schedule():
    assert [str(Schedule(text)) for text in ("1,99,", "001,050", "1,500")] == ["1,99", "1,50", "1,500"]
    for text, meant in (("10,000", "10000"), ("every:1,000,000", "1000000"), ("5,2,050", "2050")):
        with pytest.raises(InputError, match=f"a comma separates steps, so write {meant} "):
            Schedule(text)
    with pytest.raises(InputError):
        Schedule(",")

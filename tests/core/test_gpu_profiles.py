"""TensorFlow 2's profiles of GPUs: other people's, whose right values are xprof's, and made-up ones."""

import pytest

from steptrace.formats import xplane
from steptrace.formats.xplane import cutting, gpu_rates
from tests.profiles import write_space
from tests.support import cli, cli_json, refusal, shared

PRODUCT = {"tf_op": "layer/product:MatMul"}


def step_of(name):
    (step,) = cli_json("summary", shared(f"traces/xplane/{name}"))["steps"]
    return step


def totals(step):
    return {each["type"]: each["total_us"] for each in step["op_types"]}


def findings(path):
    return {each["checker"]: each for each in cli_json("advise", path)["findings"]}


def profile(folder, stream, host=(), **complaints):
    planes = {"/device:GPU:0": {"Stream #14(Compute)": stream}, "/host:CPU": {"python": host}}
    return write_space(folder / "t", planes, **complaints)


@pytest.mark.parametrize("name", ["gpu_resnet.xplane.pb", "gpu_resnet.trace.json.gz"])
def test_a_resnet_is_the_same_step_in_both_files(name):
    step = step_of(name)
    assert (round(step["wall_us"]), step["verdict"]) == (406_028, "compute")
    assert step["gpu"]["kernel_us"] == pytest.approx(363_659, rel=0.001)  # It has ops' own copies too.
    expected = {"Conv2DBackpropFilter": 86_438, "Conv2DBackpropInput": 73_836, "Conv2D": 64_168}
    assert {name: round(micros) for name, micros in list(totals(step).items())[:3]} == expected
    assert not {"MemcpyD2D", "unknown", "GatherV2"} & set(totals(step))
    assert list(findings(shared(f"traces/xplane/{name}"))) == ["mixed_precision"]
    assert step["gpu"]["copies_exposed_us"] == pytest.approx(step["transfers"][0]["total_us"], rel=0.01)


def test_a_resnets_memory_has_its_peak_its_owners_and_its_largest_batch():
    found = cli_json("memory", shared("traces/xplane/gpu_resnet.xplane.pb"), "--fit=27GB")
    assert (found["peak_bytes"], found["batch"], found["parts"][0]["kind"]) == (13_955_346_688, 128, "activations")
    assert found["devices"][0]["layers"][1]["name"].startswith("model_1/")
    assert found["largest_batch"] == pytest.approx(128 * (27 - 1.08) / (13.96 - 1.08), rel=0.03)


def test_gpus_that_the_profilers_start_held_apart_make_one_step():
    step = step_of("eight_gpus.xplane.pb")
    figures = step["wall_us"], step["gpu"]["kernel_us"], totals(step)["Cast"]
    assert (figures, "_Arg" in totals(step)) == (pytest.approx((21_310, 29_691, 12_725), rel=0.002), False)
    assert "side by side" in step["warnings"][0]
    assert "rearranging" not in findings(shared("traces/xplane/eight_gpus.xplane.pb"))  # Masks and weights are cast.


def test_xlas_kernels_are_named_by_their_instruction_and_scope():
    step = step_of("gpu_xla_attention.xplane.pb")
    top = step["ops"][0]
    assert (round(step["gpu"]["kernel_us"]), round(top["total_us"])) == (12_134, 2331)
    assert top["name"].startswith("jit(loss_fn)/") and top["name"].endswith("/te_fused_attn_backward_ffi.18")
    assert "unknown" not in totals(step) and not findings(shared("traces/xplane/gpu_xla_attention.xplane.pb"))


@pytest.mark.parametrize(
    ("stats", "op_type"),
    [
        (PRODUCT, "MatMul"),
        ({"level 0": "layer/product:MatMul"}, "MatMul"),
        ({"annotation": "call:PartitionedCall#id=1#::layer/product:MatMul#shape=(a::b)#"}, "MatMul"),
        ({"tf_op": "call:StatefulPartitionedCall", "hlo_op": "fusion.3", "name": "layer/MatMul_1"}, "MatMul"),
        ({"tf_op": "call:StatefulPartitionedCall", "hlo_op": "all-reduce-start.1"}, "CollectiveAllReduce"),
    ],
)
def test_a_kernels_op_is_wherever_its_version_puts_it(tmp_path, stats, op_type):
    (step,) = cli_json("summary", profile(tmp_path, [("kernel", 10, 900, stats)]))["steps"]
    assert (totals(step), step["verdict"]) == ({op_type: 900}, "compute" if op_type == "MatMul" else "transfer")


def test_a_compiled_call_keeps_its_kernels_when_another_op_overlaps_it(tmp_path):
    host = [("call:StatefulPartitionedCall", 0, 100, {}), ("count:AssignAddVariableOp", 50, 5, {})]
    path = profile(tmp_path, [("fusion", 10, 900, {"tf_op": "call:StatefulPartitionedCall"})], host)
    assert totals(cli_json("summary", path)["steps"][0])["StatefulPartitionedCall"] == 900


def test_a_gpu_that_lags_behind_its_host_is_never_idle_and_keeps_each_steps_kernels(tmp_path):
    host, stream = [], []
    for count in range(4):
        host += [("train", 100 * count, 100, {"step_num": 7 + count}), ("layer/product:MatMul", 100 * count, 20, {})]
        host.append(("cuLaunchKernel", 100 * count + 15, 5, {"correlation_id": count + 1}))
        stream.append(("sgemm", 500 + 2000 * count, 2000, {**PRODUCT, "correlation_id": count + 1}))
    path = profile(tmp_path, stream, host)
    found = [(step["step"], step["wall_us"], totals(step)) for step in cli_json("summary", path)["steps"]]
    assert found == [(number, 2000, {"MatMul": 2000}) for number in (7, 8, 9, 10)]
    assert "accelerator_use" not in findings(path)


def test_a_group_with_no_name_is_no_step(tmp_path):
    host = [("train", 0, 1000, {"group_id": 1, "step_name": "train 0"}), ("FunctionRun", 2000, 50, {"group_id": 2})]
    stream = [("sgemm", 100, 700, {**PRODUCT, "group_id": 1}), ("sgemm", 2100, 50, {**PRODUCT, "group_id": 2})]
    steps = cli_json("summary", profile(tmp_path, stream, host))["steps"]
    assert [(step["wall_us"], totals(step)) for step in steps] == [(1000, {"MatMul": 700})]


@pytest.mark.parametrize("has_gpu", [True, False])
def test_a_missing_cupti_is_said_only_where_there_is_a_gpu(tmp_path, has_gpu):
    lines = {"python": [("train", 0, 9000, {"step_num": 1}), ("layer/product:MatMul", 10, 300, {})]}
    lines.update({"tf_GPU_Event_Manager/1": [("poll", 0, 1, {})]} if has_gpu else {})
    path = write_space(tmp_path / "t", {"/host:CPU": lines}, errors="Failed to load libcupti")
    (step,) = cli_json("summary", path)["steps"]
    assert (step["kernel_times_missing"], step["wall_us"]) == ((True, 9000) if has_gpu else (False, 300))
    assert ("libcupti" in cli("summary", path).out, "accelerator_use" in findings(path)) == (has_gpu, has_gpu)


def test_dropped_events_are_said_and_so_is_why_a_profile_is_empty(tmp_path):
    path = profile(tmp_path, [("sgemm", 0, 900, PRODUCT)], warnings="Too many activity events, dropped 1200")
    assert "dropped 1200. So times and counts are too low" in cli_json("advise", path)["warnings"][0]
    assert "no privilege" in refusal("summary", profile(tmp_path, [], errors="no privilege"))


@pytest.mark.parametrize(
    ("kernel", "on_tensor_cores", "checkers"),
    [
        ("volta_sgemm_128x64_nn", 0, ["mixed_precision"]),
        ("volta_fp16_sgemm_fp16_128x64_nn", 0, ["tensor_cores"]),
        ("volta_fp16_s884gemm_fp16_128x128_ldg8_f2f_nn", 4000, []),
        ("nvjet_sm90_tst_128x256_64x4_2x1_v_bz_coopA_NNT", 4000, []),
        ("cutlass_80_tensorop_s1688gemm_256x128_32x3_nn_align4", 4000, ["mixed_precision"]),
        ("maxwell_sgemm_128x64_nn", None, []),
    ],
)
def test_tensor_cores_are_told_by_the_kernels_names(tmp_path, kernel, on_tensor_cores, checkers):
    path = profile(tmp_path, [(kernel, 0, 4000, PRODUCT), ("relu", 4000, 2000, {"tf_op": "layer/relu:Relu"})])
    gpu = cli_json("summary", path)["steps"][0]["gpu"]
    assert (gpu["tensor_core_us"], gpu["kernels"][0]["name"], list(findings(path))) == (
        on_tensor_cores,
        kernel,
        checkers,
    )


def test_gaps_between_short_kernels_are_a_wait_for_launches(tmp_path):
    stream = [("add", 50 * count, 30, {"tf_op": f"add_{count}:AddV2"}) for count in range(200)]
    assert findings(profile(tmp_path, stream))["launches"]["saving_us"] == 199 * 20


def test_only_what_no_kernel_hides_of_a_collective_is_exposed(tmp_path):
    streams = {"Stream #1": [("sgemm", 0, 1000, PRODUCT)], "Stream #2": [("nccl", 600, 1000, {"hlo_op": "all-reduce"})]}
    gpu = cli_json("summary", write_space(tmp_path / "t", {"/device:GPU:0": streams}))["steps"][0]["gpu"]
    assert (gpu["collectives_exposed_us"], gpu["launch_wait_us"]) == (600, 0)


def test_a_collective_that_outlasts_the_profiler_is_still_a_wait(tmp_path):
    began = ("ExecutorState::ProcessAsync::Start", 100, 5, {"name": "sum", "kernel_type": "CollectiveReduceV2"})
    host = [("layer/product:MatMul", 0, 100, {}), began, ("update:AssignSubVariableOp", 5100, 10, {})]
    (step,) = cli_json("summary", write_space(tmp_path / "t", {"/host:CPU": {"python": host}}))["steps"]
    assert (step["verdict"], totals(step)["CollectiveReduceV2"]) == ("transfer", 5000)


def test_products_in_tf32_are_not_promised_the_gain_of_a_gpu_without_it(tmp_path):
    path = profile(tmp_path, [("sm80_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32", 0, 4000, PRODUCT)])
    assert "up to 2 times faster" in findings(path)["mixed_precision"]["evidence"]


def test_a_product_in_32_bits_is_not_said_to_be_one_in_16_that_misses_the_tensor_cores(tmp_path):
    stream = [("volta_sgemm_128x64_nn", 0, 3000, PRODUCT), ("volta_fp16_s884gemm_fp16_128x128", 3000, 2000, PRODUCT)]
    assert "tensor_cores" not in findings(profile(tmp_path, stream))


def test_the_op_that_launches_xlas_kernels_has_not_fallen_back_to_the_cpu(tmp_path):
    host = [("cluster:_XlaRun", 0, 2000, {}), ("cluster_1:_XlaCompile", 2000, 2000, {})]
    assert "cpu_fallback" not in findings(profile(tmp_path, [("sgemm", 100, 1000, PRODUCT)], host))


@pytest.mark.parametrize(
    ("name", "capability", "cores", "megahertz", "teraflops"),
    [
        ("NVIDIA GeForce RTX 4090", (8, 9), 128, 2520, 82.6),
        ("NVIDIA GeForce RTX 3090", (8, 6), 82, 1695, 35.6),
        ("NVIDIA GeForce RTX 5090", (12, 0), 170, 2407, 104.8),
        ("NVIDIA RTX A6000", (8, 6), 84, 1800, 77.4),
        ("Orin", (8, 7), 16, 1300, 21.3),
    ],
)
def test_a_cards_rate_in_tf32_is_nvidias_own_figure(name, capability, cores, megahertz, teraflops):
    stated = dict(zip(("compute_cap_major", "compute_cap_minor"), capability), gpu_device_name=name)
    rates = gpu_rates.of({**stated, "core_count": cores, "clock_rate": 1000 * megahertz, "memory_bandwidth": 10**12})
    assert rates.flops_per_us["float32"] / 1e6 == pytest.approx(teraflops, abs=0.06)


def test_a_blackwell_data_centre_card_does_twice_a_hoppers_arithmetic_in_each_cycle():
    stated = {"compute_cap_minor": 0, "core_count": 132, "clock_rate": 1_830_000, "memory_bandwidth": 10**12}
    hopper, blackwell = (gpu_rates.of({**stated, "compute_cap_major": major}).flops_per_us for major in (9, 10))
    assert (hopper["float16"] / 1e6, blackwell["float16"]) == pytest.approx((989.4, 2 * hopper["float16"]), rel=0.001)


def test_xlas_own_products_are_products_whose_names_do_not_tell_how_they_run(tmp_path):
    fused = ("gemm_fusion_dot_7", 0, 4000, {"tf_op": "call:StatefulPartitionedCall", "hlo_op": "gemm_fusion_dot.7"})
    path = profile(tmp_path, [fused, ("ampere_sgemm_128x64_nn", 4000, 1000, PRODUCT)])
    gpu = cli_json("summary", path)["steps"][0]["gpu"]
    assert (gpu["products_us"], gpu["tensor_core_us"], findings(path)) == (5000, None, {})


@pytest.mark.parametrize(("way", "is_advised"), [("NHWCToNCHW", True), ("NCHWToNHWC", False)])
def test_a_model_is_told_to_be_built_in_nchw_only_if_grappler_converts_it_to_that(tmp_path, way, is_advised):
    back = f"{way[6:]}To{way[:4]}"
    stream = [
        ("swap", 0, 1000, {"tf_op": f"conv/Conv2D-0-Transpose{way}-LayoutOptimizer:Transpose"}),
        ("scudnn", 1000, 2000, {"tf_op": "conv/Conv2D:Conv2D"}),
        ("swap", 3000, 1000, {"tf_op": f"conv/Conv2D-0-0-Transpose{back}-LayoutOptimizer:Transpose"}),
    ]
    assert ("NCHW" in findings(profile(tmp_path, stream))["operations"]["fix"]) == is_advised


def test_a_profile_of_several_steps_is_cut_at_steptraces_markers(tmp_path):
    host = [("train", 1000 * count, 800, {"wall_clock_us": 50 + count}) for count in range(3)]
    stream = [("sgemm", 1000 * count + 100, 100 + count, PRODUCT) for count in range(3)]
    between = ("relu", 900, 50, {"tf_op": "metric:Relu"})
    pieces = cutting.by_marker(profile(tmp_path, [*stream, between], host).read_bytes())
    found = {
        clock: [(ran.op.type, ran.duration_us) for ran in xplane.as_one_step(data)] for clock, data in pieces.items()
    }
    assert found == {50 + count: [("MatMul", 100 + count)] for count in range(3)}

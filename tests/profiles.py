"""Profiles whose events are made up, so that every figure is known."""

from steptrace.formats.xplane.schema import classes


def write_space(path, planes, **complaints):
    """From {plane: {line: [(title, start_us, duration_us, stats)]}}."""
    made = classes()
    space = made["Space"](**{kind: [text.encode()] for kind, text in complaints.items()})
    for plane_name, lines in planes.items():
        plane = space.planes.add(name=plane_name)
        for number, (line_name, events) in enumerate(lines.items()):
            line = made["Line"](id=number, name=line_name)
            for title, start, duration, stats in events:
                plane.titles.add(id=len(plane.titles) + 1).value.name = title.encode()
                event = made["Event"](title=len(plane.titles), offset_ps=start * 10**6, duration_ps=duration * 10**6)
                for key, value in stats.items():
                    plane.keys.add(id=len(plane.keys) + 1).value.name = key.encode()
                    field = {"number": value} if isinstance(value, int) else {"text": value.encode()}
                    event.stats.append(made["Stat"](key=len(plane.keys), **field).SerializeToString())
                line.events.append(event.SerializeToString())
            plane.lines.append(line.SerializeToString())
    path.write_bytes(space.SerializeToString())
    return path

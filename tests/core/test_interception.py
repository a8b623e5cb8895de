"""Stepping in front of a function, and away again."""

import weakref

from steptrace.interception import Interception


class Thing:
    def double(self, number):
        return 2 * number


def plus(amount):
    return lambda original, *arguments: original(*arguments) + amount


def test_interceptions_can_be_undone_in_any_order():
    thing, original = Thing(), Thing.double
    on_class, on_thing, on_top = (
        Interception(owner, "double", plus(n)) for owner, n in ((Thing, 1), (thing, 10), (thing, 100))
    )
    assert thing.double(1) == 113
    on_thing.undo()
    assert thing.double(1) == 103
    on_class.undo()
    on_top.undo()
    assert (thing.double(1), Thing.double) == (2, original)


def test_an_intercepted_object_is_freed_without_a_collection():
    thing = Thing()
    interception, alive = Interception(thing, "double", plus(1)), weakref.ref(thing)
    del thing
    assert alive() is None
    interception.undo()

"""What the three hooks share: they differ only in the `Request` that they make."""

import logging
import weakref
from time import perf_counter
from typing import Any

from steptrace.errors import FolderError
from steptrace.hooks import destination
from steptrace.hooks.compat import tf
from steptrace.hooks.folder_claim import check_writable
from steptrace.hooks.monitored_session import LINK, Link
from steptrace.hooks.request import Request
from steptrace.hooks.subscription import Subscription, Tally


class CaptureHook(tf.train.SessionRunHook):
    def __init__(self, request: Request) -> None:
        self._request, self._tally = request, Tally()
        self._has_started = False
        # By graph: `train_and_evaluate` may run one hook in an evaluation while it is still in training.
        self._subscriptions: "weakref.WeakKeyDictionary[Any, Subscription]" = weakref.WeakKeyDictionary()

    def __getstate__(self) -> Any:
        return {**vars(self), "_subscriptions": None}

    def __setstate__(self, state: Any) -> None:
        self.__dict__.update(state, _subscriptions=weakref.WeakKeyDictionary())

    def _subscribe(self, graph: Any, where: destination.Destination) -> Subscription:
        self._subscriptions[graph] = subscription = Subscription(self._request, where, self._tally)
        return subscription

    def begin(self) -> None:
        graph = tf.get_default_graph()
        subscription = self._subscribe(graph, destination.find(graph))
        if not self._has_started:
            check_writable(subscription.destination.folder(self._request.output_dir))

    def after_create_session(self, session: Any, coord: Any) -> None:
        subscription = self._subscriptions.get(session.graph)
        if subscription is None or subscription.in_use:
            subscription = self._subscribe(session.graph, destination.find(session.graph))
        link = vars(session).get(LINK) or Link(session, subscription.destination, lead=self)
        try:
            link.tracer.subscribe(subscription)
        except FolderError as error:
            if not self._has_started:
                raise
            # A recovery, an evaluation or another `train` call: the job is under way, and must go on.
            logging.getLogger("steptrace").warning("steptrace: %s Training goes on untraced.", error)
        self._has_started = True
        link.tracer.mark_start()

    def before_run(self, run_context: Any) -> Any:
        link = run_context.session.__dict__.get(LINK)
        if link is None or link.lead is not self:
            return None
        fetches, coasting = run_context.original_args.fetches, link.coasting
        like_the_last = fetches is coasting.fetch or link.tracer.roles.known(fetches) is coasting.role
        if like_the_last and coasting.runs > 0 and perf_counter() < coasting.until:
            coasting.runs -= 1
            return None
        run_context.__dict__[LINK] = link
        return link.before_run(fetches)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if LINK in run_context.__dict__:
            run_context.__dict__.pop(LINK).after_run(run_values.run_metadata)

    def end(self, session: Any) -> None:
        link = vars(session).get(LINK)
        if link:
            link.finish("finished")
        self._after_finish(session.graph)

    def _after_finish(self, graph: Any) -> None:
        """The session ended well, and its traces are on disk."""

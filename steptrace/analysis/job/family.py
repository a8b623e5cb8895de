"""The account of a job whose children trained: its whole time, with each child's account inside it."""

import dataclasses
import os
from typing import List, Optional

from steptrace.analysis.job.account import Accountant, JobAccount, LikeChildren
from steptrace.analysis.job.parts import ChildTime
from steptrace.model.activity import Activity
from steptrace.model.recording import Family


def account_of(family: Family) -> Optional[JobAccount]:
    ((task, job), *_), children, alike = family.parent.jobs.items(), [], []
    for group in family.groups:
        own = [(child, Accountant(child, name).whole()) for child in group for name in child.jobs]
        accounts = [
            dataclasses.replace(account, folder=os.path.relpath(child.path, family.parent.path))
            for child, account in own
            if account
        ]
        for account in accounts:
            account.start_us = (account.record.started - job.started) * 1e6
        children += accounts
        alike += [_added_up(accounts)] if accounts else []
    times = [
        ChildTime(child.start_us, child.wall_us, {part.kind: child.us(part.kind) for part in child.parts})
        for child in children
    ]
    whole = Accountant(family.parent, task).whole(times)
    if whole:
        whole.children, whole.like_children = sorted(children, key=lambda child: child.start_us), alike
        whole.stuck = whole.stuck or next(filter(None, (child.stuck for child in children)), None)
    return whole


def _added_up(accounts: List[JobAccount]) -> LikeChildren:
    loops = [loop for account in accounts for loop in account.loops if loop.kind == Activity.TRAINING]
    source = max(loops, key=lambda loop: loop.wall_us).source if loops else None
    wall_us, training_us = (
        sum(account.wall_us for account in accounts),
        sum(account.us(Activity.TRAINING) for account in accounts),
    )
    steps = sum(loop.steps_run for loop in loops)
    return LikeChildren(source, len(accounts), wall_us, training_us, steps, accounts[0].folder)

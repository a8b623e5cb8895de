"""The one vocabulary of time, which the accounts of a job, of a loop and of a traced step share."""

from steptrace.text_enum import TextEnum


class Activity(TextEnum):
    """What time is spent on."""

    # A traced step has only these four.
    COMPUTE = "compute"
    INPUT = "input"
    TRANSFER = "transfer"
    OVERHEAD = "overhead"
    # A loop adds these.
    FEED = "feed"
    FETCH = "fetch"
    GRAPH_CHANGE = "graph_change"
    OTHER_RUN = "other_run"
    HOOK = "hook"
    SUMMARY = "summary"
    # These are both a loop's and a job's.
    CHECKPOINT = "checkpoint"
    EVALUATION = "evaluation"
    PYTHON = "python"
    UNEXPLAINED = "unexplained"
    # The rest are only a job's.
    IMPORTS = "imports"
    GRAPH_BUILD = "graph_build"
    COMPILE = "compile"
    RESTORE = "restore"
    TRAINING = "training"
    PREDICTION = "prediction"
    STUCK = "stuck"
    STEPTRACE = "steptrace"


class Detail(TextEnum):
    """Tells apart the parts of one activity that differ in their cause or their remedy."""

    NONE = ""
    DISPATCH = "dispatch"  # This and the next three are overhead.
    OP_BY_OP = "op by op"
    ONE_BATCH = "one batch"
    EPOCHS = "epochs"
    CONVERSION = "conversion"  # This and the next two are feeds. A plain one is copied.
    COPY_OF_CONVERTED = "copy of converted"
    TO_TENSOR = "to tensor"
    TO_NUMPY = "to NumPy"  # A fetch.
    NEW_OPS = "new ops"  # This and the next four are graph changes.
    NEW_FETCHES = "new fetches"
    NEW_SESSIONS = "new sessions"
    RETRACING = "retracing"
    UNSEEN_SHAPES = "unseen shapes"
    EAGER_OPS = "eager ops"  # This and the next three are other runs.
    EAGER_MODEL = "eager model"
    PREDICT = "predict"
    OTHER_INPUT = "other input"
    AWAITED = "awaited"  # Input or Python, in another thread or process.
    IN_A_STEP = "in a step"  # Python between an eager step's ops.
    BETWEEN_RUNS = "between runs"  # This and the next are unexplained.
    UNTRACED = "untraced"
    # The rest are only a job's.
    IN_CHILDREN = "in children"
    BETWEEN_CELLS = "between cells"
    OWN_WORK = "own work"  # steptrace's, apart from taking traces and starting the script.
    FRAMEWORK = "framework"  # An import that every job needs.
    LAUNCH = "launch"  # steptrace starts the script.
    WRITING = "writing"  # By steptrace's scribe, so it takes a core but none of the job's own time.
    LEAD_IN = "lead-in"  # Training: the runs before a loop's first step, or before one that never came.
    SET_UP = "set-up"  # Restoring: runs that only initialize or read variables.

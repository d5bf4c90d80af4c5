"""The `memex` command for `accelerate launch`, with episodes that differ between the processes.

Whether a tiny model ever compresses depends on the processor's rounding. So every other episode is
a script's, which compresses in the first process alone, and the model samples the rest.
"""

import itertools
import os
import random

from memex_cli.cli.app import main
from memex_cli.lab.tasks.actors import Expert, Novice
from memex_cli.lab.training.lockstep import Lockstep

if __name__ == "__main__":
    script = Novice(random.Random(0)) if os.environ["RANK"] == "0" else Expert()
    turns = itertools.cycle([lambda room: room.taught(script), Lockstep.pupil])
    Lockstep.pupil = lambda room: next(turns)(room)
    main()

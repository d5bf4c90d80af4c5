"""The `memex train` command, with every other sample a script's, so that rewards differ.

Whether a tiny model ever makes a valid call depends on the processor's rounding. Under
`accelerate launch`, the script for `experience` compresses in the first process alone.
"""

import itertools
import os
import random
import sys
from dataclasses import replace

from memex_cli.cli.app import main
from memex_cli.lab.tasks.actors import Expert, Novice
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.recipes import histories, reminders

SCRIPTS = {
    "experience": Novice(random.Random(0)) if os.environ.get("RANK") == "0" else Expert(),
    "reminders": reminders.Teacher(speaks=True),
    "recall": histories.Teacher(random.Random(0)),
}


def scripted(room, past):
    return replace(room.taught(SCRIPTS[sys.argv[2]]), past=past)


if __name__ == "__main__":
    turns = itertools.cycle([scripted, Lockstep.pupil])
    Lockstep.pupil = lambda room, past=(): next(turns)(room, past)
    main()

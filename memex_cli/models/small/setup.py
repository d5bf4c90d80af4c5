"""The light aids. The rest of memex reaches the aids only through here and `guiding`."""

from memex_cli.models.profile import ModelProfile
from memex_cli.models.small.look_first import LookFirst
from memex_cli.models.small.replies import Constrained
from memex_cli.models.small.tools import plain_tools
from memex_cli.protocols import Model

__all__ = ["LookFirst", "constrained", "plain_tools"]


def constrained(model: Model, profile: ModelProfile) -> Model:
    """Hold a model to valid calls outside the loop, if its profile does that."""
    return model if profile.constraint == "none" else Constrained(model)

"""Follow the tree that some agents keep their records in, to tell when the user went back."""

from memex_cli.transcripts.items import Node


class OutOfReachError(Exception):
    """A record refers to one before the cursor, so the recording must be read from its start."""


class Branches:
    def __init__(self, is_partial: bool) -> None:
        """With `is_partial`, the reading began at a cursor."""
        self._is_partial = is_partial
        self._turns = [0]  # How many messages of the user's each turn of the current branch has.
        self._depths: dict[str, int | None] = {}  # How many of those turns lead to each node.
        self._replies: dict[str, int] = {}  # How many replies came before each node.

    def count_message(self) -> None:
        self._turns[-1] += 1

    def add(self, node: Node, replies: int) -> int:
        """Take in a node, and return how many of the user's messages it abandons."""
        self._replies[node.id] = replies - 1 if node.is_reply else replies
        depth: int | None = len(self._turns)
        if node.parent is not None:
            depth = self._depths.get(node.parent, None if self._is_partial else depth)
        if node.parent == "" and not self._is_partial:
            self._depths.setdefault("", depth)
        abandoned = 0
        if node.opens_turn:
            if depth is None:
                raise OutOfReachError
            if depth < len(self._turns):
                abandoned = sum(self._turns[depth:])
                del self._turns[depth:]
                self._depths = {key: was and min(was, depth) for key, was in self._depths.items()}
            self._turns.append(0)
            depth = len(self._turns)
        self._depths[node.id] = depth
        return abandoned

    def replies_from(self, node: str, replies: int) -> int:
        """Return how many of all the replies came with a node or after it."""
        if node and node not in self._replies and self._is_partial:
            raise OutOfReachError
        return replies - self._replies.get(node, replies)

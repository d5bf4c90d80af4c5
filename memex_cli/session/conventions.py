"""Load all that a repository and its user have set up for agents, with an account of it."""

from collections.abc import Callable
from dataclasses import dataclass

from memex_cli.session.resolve import RunConfig
from memex_cli.workspace import trust
from memex_cli.workspace.conventions.agents import AgentKind, agent_kinds
from memex_cli.workspace.conventions.instructions import Instructions
from memex_cli.workspace.conventions.inventory import Inventory, Item
from memex_cli.workspace.conventions.programs import Programs
from memex_cli.workspace.conventions.skills import Skills


@dataclass(frozen=True)
class Conventions:
    instructions: Instructions
    skills: Skills
    agents: dict[str, AgentKind]
    programs: Programs
    inventory: Inventory

    @classmethod
    def of(
        cls, config: RunConfig, warn: Callable[[str], None] = lambda text: None
    ) -> "Conventions":
        """Read the files as they now are. `warn` gets each that is faulty."""
        inventory = Inventory(warn)
        given = config.repository, inventory, config.is_personal
        loaded = cls(
            Instructions(*given),
            Skills(*given),
            agent_kinds(*given),
            Programs.of(*given),
            inventory,
        )
        trust.take_stock(loaded.programs, inventory)
        return loaded

    def account(self, budget: int) -> list[Item]:
        """List all that a run would load, now or later, and all that it would skip."""
        self.instructions.opening(budget)
        self.instructions.take_stock()
        self.skills.listing(budget)
        return self.inventory.items

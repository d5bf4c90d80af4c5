"""Say whether a command passed or failed, for the journal, the rules and the screen alike.

An exit code alone will not do, since a pipe to `tail` hides it. `checks` tells which commands
test, build or lint, and `reports` reads what those tools print. `judge` weighs that against the
exit code, and says `unknown` where the evidence settles nothing.
"""

from memex_cli.verdicts.checks import checks_in, gist, is_check, is_test, runs_code
from memex_cli.verdicts.judge import Verdict, has_gone_wrong, outcome_of, verdict_of
from memex_cli.verdicts.reports import finds_fault, telling_lines

__all__ = [
    "Verdict",
    "checks_in",
    "finds_fault",
    "gist",
    "has_gone_wrong",
    "is_check",
    "is_test",
    "outcome_of",
    "runs_code",
    "telling_lines",
    "verdict_of",
]

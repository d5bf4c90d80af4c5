"""Pick out of an output what tells one failure, or one result, from another."""

import re

from memex_cli.events import Output
from memex_cli.text import hash_of

# Passing faults, such as a rate limit or an outage, from which there is nothing to learn.
TRANSIENT = re.compile(
    r"(?i)rate.?limit(ed| exceeded| reached)|too many requests|\b429\b.*(rate|limit)|overloaded"
    r"|(HTTP|status|error)\D{0,8}\b(429|50[234])\b|service unavailable|bad gateway"
    r"|temporary failure"
    r"|(connection|read|request|handshake|i/o) time(d )?out|could not resolve|name resolution"
    r"|no such host|connection (reset|aborted)|network is unreachable|ECONNRESET"
    r"|ETIMEDOUT|EAI_AGAIN"
)
_SYSTEM = "command not found|Permission denied|No such file or directory"
_ERROR = re.compile(
    r"\b([A-Z]\w*)?(Error|Exception): \S.*|\b(?i:error|fatal|panic)(\[\w+\]| [A-Z]+-?\d+)?: \S.*"
    r"|^\[?(ERROR|FATAL|FAIL)\]?:? \S.*|^([a-z_]\w*\.)+[A-Z]\w+: \S.*"
    r"|undefined (reference|method) .*"
    rf"|(?<=\.go):\d+(:\d+)?: \S.*|(?<!\S)\S+: ({_SYSTEM})"
)
_NAMING = re.compile(r"""['"`]\w{3}|\b[A-Z]+-?\d{3}""")  # Enough to make a short message specific.
_POSITION = re.compile(r":\d+(:\d+)?: ")
# Lines that many unrelated failures share.
_GENERIC = re.compile(
    r"(?i)\S+:? (assert |\S+ != \S+$|\w+ is not (true|false|none)|test failed|could not compile"
    r"|script \S+ exited|command \S+ exited|\S+#\S+: command|run failed|\d+ targets? failed"
    r"|expect\(received\)|assertion failed$|command failed|exit status|aborting|process|lifecycle"
    r"|\w+ \([\w.]+\)|failed to push|invalid syntax)"
)
_SHORTEST_ERROR, _LONGEST_LINE = 20, 300
_VOLATILE = re.compile(
    r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds)\b|\b0x[0-9a-f]{4,}|\b\d\d:\d\d:\d\d([.,]\d+)?"
    r"|\b(?i:chunk id|pid)[:= ]+\w+"
)


def errors_in(text: str) -> list[str]:
    """List the messages that are specific enough to tell one failure from another."""
    text = re.sub(r"(?m)^thread .* panicked at \S+\n", "panic: ", text)
    found = (_ERROR.search(line[:_LONGEST_LINE]) for line in text.splitlines())
    messages = [match[0].strip() for match in found if match]
    messages = [_POSITION.sub("", one, 1) if _POSITION.match(one) else one for one in messages]
    specific = (
        m
        for m in messages
        if (len(m) >= _SHORTEST_ERROR or _NAMING.search(m)) and not _GENERIC.match(m)
    )
    return list(dict.fromkeys(specific))


def is_from_the_system(error: str) -> bool:
    """Whether its wording is the operating system's, and so says little of its cause."""
    return bool(re.search(_SYSTEM, error))


def fingerprint(output: Output) -> str:
    """Hash what a result says, leaving out times and addresses, which differ from run to run."""
    said = _VOLATILE.sub("", output.preview) if output.view == "ends" or output.job else output.blob
    return digest(output.exit_code, said)


def digest(*values: object) -> str:
    return hash_of(ascii(values))[:16]

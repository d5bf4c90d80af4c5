"""Find secrets that only their place marks: in a URL, a command, a header or a file's format."""

import re
from collections.abc import Iterator

from memex_cli.secrets.names import SecretName, secret_name
from memex_cli.secrets.spans import MARGIN, NEXT_LINE, Span, line_before
from memex_cli.secrets.values import is_generated, is_secret, stands_out

_PASSWORD = SecretName("password", is_last=True)
# A shell's word, or a string in code. It need not be closed: a stream may have been cut in it.
_WORD = r"""(?:\\?'([^'\n]{4,200}+)|\\?"([^"\\\n]{4,200}+)|([^\s"'`\\;|]{4,200}+))"""
_STRING = r"""(?:'([^'\n]{4,200}+)|\\?"([^"\\\n]{4,200}+))"""
_GAP = rf"(?:{NEXT_LINE}|[ \t]++)"

# Each has a literal that a text must hold, in lower case, for it to be compiled and tried. The
# last group that takes part in a match is the password.
_PASSWORDS = [
    ("://", r"""://[^\s/:"'\[]{0,100}+:(?!\d+,)([^\s/"'<>`]{4,200})@(?=[\w\[$/{]|\Z)"""),
    ("://", r"""://[\w.-]{1,60}+:(?![\d$%{*:])([^\s/"'<>`]{1,40}+/[^\s"'<>`@]{1,40}+)@\w"""),
    ("machine ", rf"machine \S+{_GAP}(?:login \S+{_GAP})?password (\S{{4,200}}+)"),
    ("@tcp(", r""":([^\s:"']{4,200})@tcp\("""),
    ("jdbc:oracle", r"jdbc:oracle:\w+:\w+/([^\s@]{4,200}+)@"),
    ("sqlplus", r"sqlplus (?:-\w+ )?\w+/([^\s@]{4,200}+)"),
    ("identified ", rf"IDENTIFIED (?:WITH \w+ )?BY (?:PASSWORD )?{_STRING}"),
    ("identified ", rf"identified (?:with \w+ )?by (?:password )?{_STRING}"),
    ("identified by", r"IDENTIFIED BY (?!PASSWORD|RANDOM)([\w#$]{4,200}+)"),
    (" pass:", r""" pass:([^\s"']{4,200}+)"""),
    ("htpasswd -", rf"htpasswd -(?=[a-zA-Z]*b)(?:[a-zA-Z]*n[a-zA-Z]*|\w+ \S+) \S+ {_WORD}"),
    ("rabbitmqctl", rf"rabbitmqctl (?:add_user|change_password) \S+ {_WORD}"),
    ("mysqladmin", rf"mysqladmin [^\n]{{0,100}}?password {_WORD}"),
    ("mc alias set", rf"mc alias set \S+ \S+ \S+ {_WORD}"),
    ("vault login", rf"vault login (?!-){_WORD}"),
    ("chpasswd", r"""echo ["']?\w+:([^\s"']{4,200}+)["']? ?\| ?(?:sudo )?chpasswd"""),
    (
        "echo ",
        rf"""echo (?:-n )?{_WORD}["']? ?\|[^\n|]{{0,100}}?(?:-stdin|sudo -S|with-token)""",
    ),
    ("<<<", rf"(?:-stdin|sudo -S|with-token)[^\n<]{{0,100}}+<<< ?{_WORD}"),
    ("::add-mask::", r"""::add-mask::([^\s"']{4,400}+)"""),
    ("convertto-securestring", rf"ConvertTo-SecureString (?:-String )?{_STRING}"),
    ("wpa_passphrase ", rf"wpa_passphrase \S+ {_WORD}"),
    ("acl setuser", r"(?i:acl setuser) [^\n>]{1,100}>([^\s\"']{4,200}+)"),
    ("auth", rf"""uth(?: ?= ?)?\(["'][^"'\n]{{1,80}}["'], ?{_STRING}"""),
    ("credential", rf"""Credentials?\(["'][^"'\n]{{1,80}}["'], ?{_STRING}"""),
    (".login(", rf"""\.login\(["'][^"'\n]{{1,80}}["'], ?{_STRING}"""),
    ("getconnection(", rf"""getConnection\([^,\n]{{1,200}}, ?"\w+", ?{_STRING}"""),
    ("temporary password", r"temporary password[^\n:]{0,60}: (\S{8,200}+)"),
]
# The same for values that count only if a machine made them.
_GENERATED = [
    ("://", r"://(?<!ssh://)([\w.-]{16,200}+)(?::(?:x-oauth-basic)?)?@"),
    ("sig=", r"sig=(?<=[?&;]sig=)([\w%+/=-]{16,400}+)"),
    ("signature=", r"Signature=(?<=[?&;-]Signature=)([\w%+/=~-]{16,800}+)"),
    ("hooks.slack.com", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,}+)"),
    ("alchemy.com/", r"alchemy\.com/v\d/([\w-]{20,}+)"),
    ("infura.io/", r"infura\.io/(?:ws/)?v\d/(\w{20,}+)"),
    ("/api/webhooks/", r"/api/webhooks/\d+/([\w-]{20,}+)"),
    ("/incomingwebhook/", r"/IncomingWebhook/([\w/-]{20,}+)"),
    (
        "bundle_",
        r"""BUNDLE_(?=\w{1,80}__)\w{1,99}+(?:: |=)["']?(?:[\w.@-]+:)?([\w+/=-]{16,400}+)""",
    ),
    ('-oauth"', r'-oauth": ?\{\s*+"[\w.-]+": ?"(\w{16,400}+)'),
    ('"keyname"', r'"keyName": ?"[^{}]{1,200}?"value": ?"([\w+/=-]{16,400}+)'),
    ('"kty"', r'"(?:d|p|q|dp|dq|qi|k)": ?"([\w-]{20,}+)'),
]

# And for those that count only if they stand out.
_STANDING_OUT = [
    ("@", r"@(?<=\w@)[\w-]{1,60}+\.[a-z.]{2,60}+:([^\s\"'/]{8,200}+)(?!/)"),
    ("net use", r"net user? [^\n]{0,100}?(?:/user:\S+|(?<=net user )\S+) ([^\s\"']{8,200}+)"),
    *(
        (f"{user}:", rf"{user}:(?<![\w/.-]{user}:)([^\s\"'/:@,]{{8,200}}+)(?![/:])")
        for user in ("root", "admin", "ubuntu", "user", "deploy")
    ),
    ("send ", r'send (?:-- )?"([^\s"\\]{8,200}+)\\[rn]'),
]
_LOGS_IN = ("connect", "login", "logon", "auth", "bind", "pdo(", "mysqli(", "sequelize(", "sign_in")
_CALL = re.compile(r"\w{0,30}+\([^,()\n]{1,200}+,([^()\n]{8,400}+)")
_ARGUMENT = re.compile(r"""(?<![=:])(?<![=:] )["']([^"'\s]{8,200}+)""")
_INSERT = re.compile(r"\(([^()]{1,1000}+)\)\s*+(?:VALUES|values)\s*+")
_TUPLE = re.compile(r",?\s*+\(((?>(?:'[^']{0,400}+'|\(\)|[^'()]){1,4000}))\)?")
_FIELD = re.compile(r"(?:\A|,)\s*+(?:'([^']*+)'?|[^,']*+)")

_FLAG = re.compile(
    rf"""-(?<=[ "']-)(?P<flag>[paPwNkuUb]|-user|-proxy-user|-auth|-body)(?P<gap>[ =]?){_WORD}"""
)
# For each flag, the programs to which it gives a password.
_TAKEN_BY = {
    flag: re.compile(rf"\b(?:{programs})[^|;&]*\Z")
    for flag, programs in {
        "p": r"mongo\w* |sshpass (?=-\Z)"
        r"|(?:docker|podman|buildah|skopeo|registry|az|acr|oc|cf) login ",
        "a": r"(?:redis|valkey)-(?:cli|benchmark) ",
        "P": r"(?:sqlcmd|bcp|isql|zip|unzip|mosquitto_[ps]ub|ipmitool) ",
        "w": r"ldap[a-z]+ |add-(?:generic|internet)-password ",
        "N": r"ssh-keygen ",
        "k": r"openssl (?:enc|aes)",
        "b": r"gh secret set ",
        "-body": r"gh secret set ",
    }.items()
}
_TAKES_IT_JOINED = re.compile(r"\b(?:mysql\w*|mariadb[\w-]*|7z[az]?|(?:un)?rar|sshpass)\b[^|;&]*\Z")
_TAKES_A_LOGIN = re.compile(r"\b(?:curl|https?|xh|smbclient|rpcclient|lftp) [^|;]*\Z")
_NAMES_A_USER = re.compile(r" (?:-[uU]|--?user(?:name)?)[ =]?\w[^|;&]*\Z")
_LOGIN = re.compile(r"[\w.@\\/-]*[:%]")

# AWS's secret and its session token have no mark, but they follow the key's id.
_AWS_ID = re.compile(r"IA(?<=A[KS]IA)[A-Z0-9]{16}\b([^\n]{0,2000}+)")
_AWS_SECRET = re.compile(r"(?<![\w+/%-])[A-Za-z0-9+/]{40,}+=*")
_PGPASS = re.compile(r":(?:\d{4,5}|\*):[A-Za-z_*][\w*-]{0,62}:[A-Za-z_*][\w.@*-]{0,62}:(.{4,200}+)")
_PGPASS_HOST = re.compile(
    rf"{MARGIN}(?:echo [\"']?)?(?!\S*\.(?:py|go|[jt]sx?|rs|log|txt)\Z)[\w.*-]+"
)
_COOKIES = [
    (literal, rf"""{start}["']?([^\s=]{{1,80}}+=[^\n"']{{8,8000}}+)""")
    for literal, start in [("cookie", r"""ookie(?:["']?: ?| )"""), ("curl ", " -b ")]
]
_COOKIE = re.compile(r"(?<![^\s;])([\w.-]{1,80}+)=([^\s;]{12,}+)")
_SESSION = re.compile(r"(?i)sess|sid|auth|token|jwt|login|remember")
_VALUE_THEN_NAME = re.compile(
    rf"""value"?: ?["']?([^\r\n"']{{4,400}}+)["']?,?"""
    rf"""(?:\r?\n{MARGIN}| ?)"?name"?: ?["']?([\w.-]{{1,80}})"""
)
_SECRET_KIND = re.compile(r"""kind"?: "?Secret\b""")
_DATA = re.compile(rf"""(?m)^({MARGIN})"?(?:data|stringData)"?:(?: \{{)?\r?\n""")
_ENTRY = re.compile(rf"""({MARGIN})"?[\w.-]+"?: ["']?([^\r\n"']*+)[^\n]*+\n?""")
_HEADINGS = [
    re.compile(rf"{word}(?= {{0,80}}+[,|\t\r\n])")
    for word in ("password", "secret", "token", "key")
]


def placed_secrets(text: str) -> Iterator[Span]:
    """Yield the spans of the secrets that their place marks, in no order. They may overlap."""
    lowered = text.encode("ascii", "replace").lower().decode()
    for match in _matches(_PASSWORDS, text, lowered):
        yield from _password(text, *_last_group(match))
    for match in _matches(_GENERATED, text, lowered):
        if is_generated(match[1]):
            yield Span(*match.span(1), "secret")
    for match in _matches(_STANDING_OUT, text, lowered):
        if stands_out(match[1]):
            yield Span(*match.span(1), "password")
    yield from _arguments(text, lowered)
    if "insert into" in lowered:
        yield from _inserted(text)
    yield from _flags(text)
    yield from _pgpass_lines(text)
    yield from _after_aws_ids(text)
    for header in _matches(_COOKIES, text, lowered):
        yield from _cookies(header)
    for pair in _VALUE_THEN_NAME.finditer(text):
        name = secret_name(pair[2])
        if (
            name
            and not pair[0].endswith(f"- name: {pair[2]}")
            and is_secret(pair[1], name, "string")
        ):
            yield Span(*pair.span(1), name.kind)
    yield from _kubernetes_secrets(text)
    if "\n" in text:
        for word in _HEADINGS:
            yield from _columns(text, word.finditer(lowered))


def _matches(rules: list[tuple[str, str]], text: str, lowered: str) -> Iterator[re.Match[str]]:
    for literal, pattern in rules:
        if literal in lowered:
            yield from re.finditer(pattern, text)


def _last_group(match: re.Match[str]) -> tuple[int, int]:
    return match.span(match.lastindex or 0)


def _password(text: str, start: int, end: int) -> Iterator[Span]:
    if is_secret(text[start:end], _PASSWORD, "setting"):
        yield Span(start, end, "password")


def _arguments(text: str, lowered: str) -> Iterator[Span]:
    """Yield the passwords among the arguments of calls that log in.

    Such a function takes a password after the host or the user.
    """
    for word in _LOGS_IN:
        at = lowered.find(word)
        while at >= 0:
            call = _CALL.match(text, at)
            for argument in _ARGUMENT.finditer(text, *call.span(1)) if call else ():
                if stands_out(argument[1]):
                    yield Span(*argument.span(1), "password")
            at = lowered.find(word, call.end() if call else at + 1)


def _inserted(text: str) -> Iterator[Span]:
    """Yield the secrets in SQL's `INSERT` statements, whose list of columns names the values."""
    for statement in _INSERT.finditer(text):
        names = [secret_name(column.strip()[:80]) for column in statement[1].split(",")]
        row = _TUPLE.match(text, statement.end()) if any(names) else None
        while row:
            for name, field in zip(names, _FIELD.finditer(row[1]), strict=False):
                if name and field[1] and is_secret(field[1], name, "string"):
                    start = row.start(1) + field.start(1)
                    yield Span(start, start + len(field[1]), name.kind)
            row = _TUPLE.match(text, row.end())


def _flags(text: str) -> Iterator[Span]:
    """Yield the passwords that commands are given by flags.

    A short flag means a password only to some programs: `-p` is also a port.
    """
    for match in _FLAG.finditer(text):
        flag = match["flag"]
        start, end = _last_group(match)
        # A command may go on over several lines.
        before = text[max(match.start() - 300, 0) : match.start() + 1].replace("\\\n", " ")
        command = before.rpartition("\n")[2]
        is_joined = flag == "p" and not match["gap"] and _TAKES_IT_JOINED.search(command)
        if is_joined or (match["gap"] and flag in _TAKEN_BY and _TAKEN_BY[flag].search(command)):
            yield from _password(text, start, end)
        elif flag in ("p", "P", "w") and _NAMES_A_USER.search(command):
            if stands_out(text[start:end]):
                yield Span(start, end, "password")
        elif flag in ("u", "U", "a", "-user", "-proxy-user", "-auth"):
            user = _LOGIN.match(text, start, end)
            if user and _TAKES_A_LOGIN.search(command):
                if user.end() < end:
                    yield from _password(text, user.end(), end)
                elif is_generated(text[start : end - 1]):  # Some services take a key as the user.
                    yield Span(start, end - 1, "secret")


def _pgpass_lines(text: str) -> Iterator[Span]:
    for match in _PGPASS.finditer(text):
        before = line_before(text, match.start())
        if _PGPASS_HOST.fullmatch(before) and not match[1].startswith(" "):
            password = re.split("[\"']", match[1])[0] if "echo " in before else match[1].rstrip()
            yield from _password(text, match.start(1), match.start(1) + len(password))


def _after_aws_ids(text: str) -> Iterator[Span]:
    for line in _AWS_ID.finditer(text):
        for match in _AWS_SECRET.finditer(text, *line.span(1)):
            if stands_out(match[0]):
                yield Span(*match.span(), "aws-key")


def _cookies(header: re.Match[str]) -> Iterator[Span]:
    for cookie in _COOKIE.finditer(header[1]):
        is_named = _SESSION.search(cookie[1])
        if is_named and is_secret(cookie[2], SecretName("secret", is_last=True), "string"):
            start, end = cookie.span(2)
            yield Span(header.start(1) + start, header.start(1) + end, "secret")


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """Yield the values in a Kubernetes Secret. All are secret, whatever their names are."""
    if not _SECRET_KIND.search(text):
        return
    for data in _DATA.finditer(text):
        if not _is_in_secret(text, data):
            continue
        entry = _ENTRY.match(text, data.end())
        while entry and _indent(entry[1]) > _indent(data[1]):
            yield from _password(text, *entry.span(2))
            entry = _ENTRY.match(text, entry.end())


def _is_in_secret(text: str, data: re.Match[str]) -> bool:
    """Whether a block of data belongs to an object whose kind is Secret.

    People write `kind` before the data, and kubectl prints it after.
    """
    before = re.split(r"---|apiVersion", text[max(data.start() - 1000, 0) : data.start()])[-1]
    if "kind" in before:
        return bool(_SECRET_KIND.search(before))
    kind = text.find("kind", data.end(), data.end() + 16_000)
    return kind >= 0 and bool(_SECRET_KIND.match(text, kind))


def _indent(margin: str) -> int:
    return len(margin) - len(margin.rstrip(" "))


def _columns(text: str, headings: Iterator[re.Match[str]]) -> Iterator[Span]:
    """Yield the secrets in a CSV file or a query's result, where a heading names the values."""
    read = 0
    for heading in headings:
        end = text.find("\n", heading.end(), heading.end() + 300)
        if heading.start() < read or end < 0:
            continue
        read = end
        line = line_before(text, end)
        delimiter = max("|,\t", key=line.count)
        names = line.split(delimiter)
        if len(names) > 1 and re.fullmatch(r"[\w |,\t-]+[\w|] *\r?", line):
            for row in _rows(text, end + 1, delimiter, len(names)):
                yield from _cells(row, names, delimiter)
                read = row.end()


def _rows(text: str, start: int, delimiter: str, width: int) -> Iterator[re.Match[str]]:
    line = re.compile(r"[^\n]{1,4000}+\n?")
    while row := line.match(text, start):
        if row[0].count(delimiter) == width - 1:
            yield row
        elif row[0].strip("-+=|\r\n "):  # A rule under the heading does not end the table.
            return
        start = row.end()


def _cells(row: re.Match[str], names: list[str], delimiter: str) -> Iterator[Span]:
    position = row.start()
    for heading, cell in zip(names, row[0].split(delimiter), strict=True):
        name = secret_name(heading.strip())
        value = cell.strip(' "\r\n')
        if name and name.sort != "key" and " " not in value and is_secret(value, name, "bare"):
            start = position + cell.index(value)
            yield Span(start, start + len(value), name.kind)
        position += len(cell) + 1

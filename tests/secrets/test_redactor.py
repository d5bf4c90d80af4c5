"""Every secret here is made up, and is put together so that no scanner takes it for real."""

import json
import random
import string

import pytest

from benchmarks.redaction import is_redacted
from benchmarks.secret_forms import LISTS, read_forms
from memex_cli.events import Reply
from memex_cli.secrets.redactor import RedactedStream, Redactor
from tests.support.script import Answer, call, releasing, shell, text_of
from tests.support.traces import held_in

pytestmark = pytest.mark.usefixtures("no_sandbox")
rng = random.Random(0)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(rng.choices(alphabet, k=length))


TOKEN = "ghp_" + noise(36)
BODY = [noise(64) for _ in range(6)] + ["Zq8x=="]
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
KEY = "\n".join([BEGIN, *BODY, END]) + "\n"
SECRETS = [
    ("{}", TOKEN),
    ("id={},", "AKIA" + noise(16, string.ascii_uppercase + string.digits)),
    ("\x1b[31m{}\x1b[0m", "sk-ant-" + "api03-" + noise(60)),
    ("?next=%2F%3D{}", TOKEN),
    ("DB_PASSWORD={}", "granite" + ".peak"),
    ("mysql -uroot -p{} db", "Gr4nite" + ".Peak"),
    ("\\n{}", "xoxb-" + "1234567890-" + noise(24)),
    ("{}", ".".join(["eyJ" + noise(20), "eyJ" + noise(30), noise(43)])),
    ("postgres://app:{}@db/x", "s3cr" + "et!pw"),
    ("curl -s -u 'app:{}' host", noise(12)),
    ("DB_PASSWORD={}", "hunter" + "2hunter2"),
    ('"clientSecret": "{}"', noise(32)),
    ("aws_secret_access_key = {}", noise(20) + "/" + noise(19)),
    ("-H 'Authorization: Bearer {}'", noise(40)),
    ("AWS_SECRET_ACCESS_KEY={}", "/" + noise(39)),
    ('DB_PASSWORD="{}"', "$uper" + "S3cretVal9"),
    ("export SECRET_KEY={}", "k3#v9(x2m&" + noise(20)),
    ("APP_KEY={}", "base64:" + noise(43) + "="),
    ("MYSQL_PWD={}", "correct" + "horse"),
    ("define('DB_PASSWORD', '{}');", noise(10) + "7"),
    ("<password>{}</password>", noise(10) + "7"),
    ('PASSWORD = b"{}"', noise(10) + "7"),
    ('"auth": "{}"', noise(30) + "=="),
    ("client-key-data: {}", noise(200)),
    ("api_key: {}", noise(32, "0123456789abcdef")),
    ("- name: DB_PASSWORD\n  value: {}\n", "@" + noise(10) + "7"),
    ('BACKUP_PASSPHRASE="{}"', "violet anchor mango drift"),
    ("mysql -u root -p{} shop", noise(10) + "7"),
    ("deploy --token {}", "123e4567-e89b-12d3-a456-426614174000"),
    ("Server=db;Pwd={};Encrypt=True", "Azure Sky 19!"),
    ("{}", "dckr_pat_" + noise(27)),
]


def redact(text):
    return Redactor({}).text(text)


@pytest.mark.parametrize(("setting", "secret"), SECRETS)
def test_a_secret_is_replaced_and_nothing_around_it(setting, secret):
    before, after = setting.split("{}")
    clean = redact(setting.format(secret))
    assert clean.removeprefix(before).removesuffix(after).startswith("[REDACTED:")
    assert clean.endswith(f"]{after}") and redact(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        f"commit {noise(40, '0123456789abcdef')}",
        f'"integrity": "sha512-{noise(86)}=="',
        f"golang.org/x/oauth2/token v0.1.0 h1:{noise(43)}=",
        f'"secret-token": "sha256:{noise(64, "0123456789abcdef")}"',
        "request_id: 123e4567-e89b-12d3-a456-426614174000",
        f"cache_key = '{noise(32)}'",
        "password = request.form.password2",
        "token = refreshTokenFromStore(user)",
        "API_KEY=${API_KEY} https://user:$PASSWORD@host",
        "login(user, password=password1); password: Argon2Hash; let render_pass = render_pass2;",
        "PASSWORD=DEFAULT_PASSWORD TOKEN=$(cat token) KEY_FILE=/run/secrets/key1 PWD=/home/user1",
        f"GPG_KEY={noise(40, '0123456789ABCDEF')} API_TOKEN=os.environ.get(name)",
        "max_tokens = 1000000000",
        'password = request.form["password"]\ntoken: string\nmax_tokens=4096\n',
        'password = getpass("Password: ") or input("Password:").strip()',
        "connect(\n    password=hashed_password,\n    API_KEY=self.api_key,\n)",
        '{"password": "Enter your password", "generate-password": "^1.7.1-rc1"}',
        "password: ${{ secrets.DB }}\nsecretName: tls-cert-2024\nPASSWORD_MIN_LENGTH=12345678\n",
        "DB_PASSWORD=settings.db\npassword: vault.databasePassword\n",
        "Use --password instead. The --token option is required.",
        "docker run -u app -p 8080:80 nginx; mysql -u root -p mydatabase; mkdir -p Build2024",
        f"Original token count: 0\nOutput:\ncall_{noise(24)}\npass\n{noise(24)}\n",
        "--- PASS: TestHelperConn_PostRPC_V2 (0.00s)",
        '{"idempotency_key": "123e4567-e89b-12d3-a456-426614174000"}',
        f"the token {noise(40, '0123456789abcdef')} names a commit",
        "kind: ConfigMap\ndata:\n  mode: Fast2024\n---\nkind: Secret\ndata:\n  key: {{ .key }}\n",
        "task-runner-configuration-for-tests sk-folding-cube-spinner-large",
        f"begin = '{BEGIN}'\nend_of_the_block = '{END}'",
    ],
)
def test_digests_ids_and_code_pass_untouched(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "shown",
    [
        KEY,
        KEY.replace("\n", "\r\n"),
        json.dumps(KEY),
        "".join(f"key.pem:{n}:+{line}\n" for n, line in enumerate(KEY.splitlines())),
        "\n".join([BEGIN, *BODY[:3]]),
        "\n".join([*BODY[3:], END]),
    ],
)
def test_a_private_key_goes_in_any_form_and_the_line_count_stays(shown):
    clean = redact(f"before\n{shown}\nafter")
    assert not any(line in clean for line in BODY)
    assert clean.startswith("before\n") and clean.endswith("\nafter")
    assert clean.count("\n") == shown.count("\n") + 2


@pytest.mark.parametrize(
    ("setting", "secret"), [*SECRETS, (f"{BEGIN}\n{{}}\n{END}", "\n".join(BODY))]
)
def test_no_split_of_a_stream_lets_a_secret_through(setting, secret):
    data = f"start {setting.format(secret)} end\n".encode()
    tail = secret[-len(secret) * 2 // 3 :]
    for cut in range(len(data)):
        stream = RedactedStream(Redactor({}))
        text = (stream.feed(data[:cut], False)[0] + stream.feed(data[cut:], True)[0]).decode()
        assert text.startswith("start ") and text.endswith(" end\n")
        assert not any(tail[n : n + 6] in text for n in range(len(tail) - 5)), (cut, text)


@pytest.mark.parametrize("path", LISTS[:5], ids=lambda path: path.stem)
def test_the_forms_that_the_rules_were_made_for_are_redacted(path):
    assert [form.name for form in read_forms(path) if not is_redacted(form)] == []


def test_redacting_twice_changes_nothing_more_and_keeps_the_lines():
    for form in (form for path in LISTS for form in read_forms(path)):
        clean = Redactor({}).text(form.text)
        assert Redactor({}).text(clean) == clean
        assert clean.count("\n") == form.text.count("\n")


def test_a_stream_holds_back_nothing_ordinary():
    assert RedactedStream(Redactor({})).feed(b"50% done, ready", False) == (b"50% done, ready", 0)


async def test_secrets_reach_no_store_file_and_no_request(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", known := "plain-words-" + "with-a-1")
    for name, text in {"a": TOKEN[:15], "b": TOKEN[15:] + "\n", "key.pem": KEY}.items():
        project.write(name, text)
    project.write("AGENTS.md", f"Use {TOKEN}.")
    run = await project.run(
        shell("cat a; until [ -e go ]; do sleep 0.02; done; cat b", background=True),
        shell("cat key.pem; echo $DEPLOY_TOKEN"),
        releasing(project.root / "go", call("job", index="5", wait=30)),
        call("read_file", path="key.pem", lines="3:4"),
        call("edit_file", path="key.pem", old=BODY[2][:30] + "?", new="x"),
        task=f"Deploy with {TOKEN}",
    )
    assert run.data(0) + run.data(2) == b"[REDACTED:github-token]\n"
    assert "2 secrets redacted" in run.outputs[1].header
    files = [path for path in run.store_path.parent.rglob("*") if path.is_file()]
    seen = b"".join(held_in(path) for path in files).decode("latin-1") + text_of(run.requests[-1])
    assert not any(part in seen for part in (TOKEN[4:15], TOKEN[15:], known, *BODY[:-1]))


async def test_a_call_runs_with_its_secret_and_is_stored_without(project):
    step = Answer("", shell(f"echo {TOKEN} >f").calls, thinking=f"I will use {TOKEN}.")
    run = await project.run(step)
    assert project.read("f") == f"{TOKEN}\n".encode()
    assert TOKEN not in repr(run.events) + repr(run.requests) and run.of(Reply)[0].native == {}


async def test_editing_a_file_leaves_its_secret_intact(project):
    project.write(".env", original := f"PORT=1\nGITHUB={TOKEN}\n")
    shown = redact(original)
    run = await project.run(
        call("edit_file", path=".env", old="PORT=1", new="PORT=2"),
        call("write_file", path=".env", content=shown),
        call("edit_file", path=".env", old="PORT=2", new=shown),
        shell(f"echo '{shown}' >.env"),
    )
    assert [output.failed for output in run.outputs] == [False, True, True, True]
    assert project.read(".env").decode() == original.replace("PORT=1", "PORT=2")
    assert TOKEN not in project.memex("diff").out + project.memex("diff", "--raw").out


async def test_with_redaction_off_only_providers_keys_go(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-for-tests")
    run = await project.run(shell(f"echo {TOKEN} made-up-key-for-tests"), redact=False)
    assert run.data(0).decode() == f"{TOKEN} [REDACTED:OPENAI_API_KEY]\n"


def test_a_long_clean_text_vouches_for_no_other():
    redactor, clean = Redactor({"MY_TOKEN": "made-up-1234"}), "plain words\n" * 200
    assert redactor.text(clean) == clean
    for _ in range(2):
        assert redactor.text(f"{clean}made-up-1234") == f"{clean}[REDACTED:MY_TOKEN]"


def test_a_short_name_among_random_bytes_is_chance_but_not_in_a_legacy_file():
    noise = "\udc93\x12\udcfbPw=\udc8e:kq\udcf17\udc8eX[E\udcf4"
    assert Redactor({}).text(noise) == noise
    assert "cr\udce9t" not in Redactor({}).text("# caf\udce9\nDB_PW=s3cr\udce9t-Xk29q\n")

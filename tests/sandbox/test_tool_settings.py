"""In each sample, `keep` marks what a tool needs and `madeup` a credential."""

import tomllib

import pytest

from memex_cli.sandbox.tool_settings import (
    FILES,
    authorities,
    joined_git_settings,
    registry_variables,
)

SAMPLES = {
    ".npmrc": """\ufeffregistry=https://auth.keep.invalid/key/\r
@auth:registry = "https://me:made@madeup@keep.invalid/"
//keep-not.invalid/:_authToken=madeup
//a.invalid/:_password="madeup"
_auth = madeup
; _authToken=madeup
fund=keep # madeup
key[]="-----BEGIN madeup"
""".replace("keep-not", "a"),
    ".yarnrc": 'registry "https://keep.invalid"\n"//a.invalid/:_authToken" "madeup"\n',
    ".yarnrc.yml": """npmScopes:
  auth:
    npmAuthToken: >-
      madeup
    npmRegistryServer: "https://keep.invalid"
npmRegistries:
  "//a.invalid":
    npmAuthIdent: me:madeup
nodeLinker: keep
""",
    ".bunfig.toml": """[install.scopes]
"@a" = { token = "madeup", url = "https://keep.invalid" }
superuser = "https://me:madeup@keep.invalid"
""",
    ".config/pip/pip.conf": """[global]
extra-index-url =
    https://madeup@keep.invalid/simple
    https://keep.invalid/simple?token=madeup
proxy = me:madeup@keep.invalid:8080
""",
    ".gitconfig": """[http]
proxy = me:made@madeup@keep.invalid:8080
[url "git@keep.invalid:22/"]
insteadOf = https://keep.invalid/
""",
    ".config/mise/config.toml": """[[env]]
ANYTHING = "madeup"
[alias]
a = "npm:keep@3.1"
""",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://me:madeup@keep.invalid"\ndefault = true\n',
    ".cargo/config.toml": """[registries.keep]
index = "sparse+https://keep.invalid/"
token = "Bearer madeup"
[env]
ANYTHING = "madeup"
OPENSSL_DIR = "/keep"
""",
    ".condarc": "channels:\n- https://keep.invalid/t/ab-madeup-0123456789/keep\n",
    ".config/go/env": "GOPROXY=https://keep.invalid,https://me:madeup@keep.invalid\nGOPRIVATE=keep\n",
    ".m2/settings.xml": """<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- madeup -->
<servers><server><configuration><value>madeup</value></configuration></server></servers>
<mirrors><mirror><url>https://me:madeup@keep.invalid</url></mirror></mirrors>
<proxies><proxy><host>keep</host><password>madeup</password></proxy></proxies>
<profiles><profile><properties><db.pw>madeup</db.pw><repo.url>https://keep.invalid</repo.url>
</properties></profile></profiles></settings>""",
    ".gradle/gradle.properties": """nexusUrl=https\\://keep.invalid
nexusPw=made\\
up madeup
hook=https://a.invalid/madeup
org.gradle.java.home=/keep
""",
    ".gemrc": ":sources:\n- https://madeup@keep.invalid/\n:rubygems_api_key: madeup\n",
    ".bundle/config": """---
BUNDLE_GEMS__A__INVALID: "me:madeup"
BUNDLE_MIRROR__HTTPS://A__INVALID/: "https://keep.invalid"
BUNDLE_PATH: "keep"
""",
}


def public(name):
    return FILES[name].public(SAMPLES[name].encode()).decode()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_copy_keeps_the_registry_and_loses_the_credentials(name):
    assert "made" not in public(name)
    assert public(name).count("keep") == SAMPLES[name].count("keep")


def test_a_copy_is_still_in_its_format():
    index = {"url": "https://keep.invalid", "default": True}
    assert tomllib.loads(public(".config/uv/uv.toml")) == {"index": [index]}
    assert public(".yarnrc.yml").split("\n") == [
        *("npmScopes:", "  auth:", '    npmRegistryServer: "https://keep.invalid"'),
        *("nodeLinker: keep", ""),
    ]


@pytest.mark.parametrize("name", [".cargo/config.toml", ".m2/settings.xml", ".gitconfig"])
def test_a_file_that_cannot_be_understood_has_no_copy(name):
    assert FILES[name].public(b"[<token madeup") is None
    assert FILES[name].public("a=b".encode("utf-16")) is None


def test_a_variable_loses_its_password_unless_it_is_kept():
    environ = dict.fromkeys(["GOPROXY", "npm_config_registry", "OTHER"], "https://a:b@c.invalid")
    assert registry_variables(environ, ["GOPROXY"]) == {"npm_config_registry": "https://c.invalid"}


def test_an_authority_is_told_from_a_clients_certificate():
    assert authorities("cafile=~/.ca.pem\ncert = /ca\nclient-cert = /mine") == ["~/.ca.pem", "/ca"]


def test_gits_settings_can_be_joined_into_one_file(project, home):
    (home / ".gitconfig").write_text("[include]\npath = .work\n[github]\ntoken = madeup")
    (home / ".work").write_text("[user]\nname = keep")
    assert joined_git_settings(project.root) == b'[user]\n\tname = "keep"\n'


@pytest.mark.parametrize("host", ["keep", "keep.invalid", "10.0.0.1", "[::1]:8080"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "https-proxy={}"),
        (".condarc", "proxy_servers:\n  http: {}"),
        (".gitconfig", "[http]\nproxy = {}"),
        (".cargo/config.toml", '[http]\nproxy = "{}"'),
        (".nuget/NuGet/NuGet.Config", '<add key="http_proxy" value="{}"/>'),
        (".m2/settings.xml", "<proxy><host>{}</host></proxy>"),
    ],
)
def test_a_proxy_loses_its_password_with_neither_scheme_nor_port(name, text, host):
    copy = FILES[name].public(text.format(f"me:made@madeup@{host}").encode()).decode()
    assert host in copy and "made" not in copy

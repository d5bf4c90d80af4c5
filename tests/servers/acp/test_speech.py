"""Streamed text is redacted though it comes in pieces."""

import asyncio

import pytest

from memex_cli.secrets.redactor import Redactor
from memex_cli.servers.acp import speech

KEY = "made-up-key-for-tests"
SECRETS = {
    KEY: f"The key is {KEY} today.",
    "aB3dE6gH9jK2": "Use ghp_aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6 there.",
    "Zq8xK2vN7pL4": 'Set password = "Zq8xK2vN7pL4wR9" and go.',
    "MIIEvQIBADANBg": "Here:\n-----BEGIN PRIVATE KEY-----\n"
    + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n" * 2
    + "-----END PRIVATE KEY-----\nThat is all.",
}


@pytest.mark.parametrize("secret", SECRETS)
async def test_a_secret_that_comes_letter_by_letter_is_never_said(secret, monkeypatch):
    monkeypatch.setattr(speech, "_GATHER_SECONDS", 0)
    redactor = Redactor({"OPENAI_API_KEY": KEY})
    said = []
    stream = speech.Speech(redactor, said.append)
    for letter in SECRETS[secret]:
        stream.add(letter)
        await asyncio.sleep(0.001)
    assert "".join(said).startswith(SECRETS[secret][:3])
    recorded = redactor.text(SECRETS[secret])
    stream.finish(recorded)
    assert secret[:4] not in "".join(said)
    assert "".join(said) == recorded

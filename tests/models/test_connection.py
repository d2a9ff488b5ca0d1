"""Proxies and TLS, against servers on loopback."""

import ssl
import subprocess
from shutil import which

import pytest

from tests.support.commands import cli
from tests.support.model_runs import CAREFUL_OUTCOMES, ONE_PAIR, run_on
from tests.support.server import careful_model, serving


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(monkeypatch):
    with serving(careful_model) as server, serving(careful_model) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        through = run_on(server)
        assert (through.outcomes, through.requests) == (CAREFUL_OUTCOMES, [])
        assert proxy.requests[0].path == f"{server.url}/chat/completions"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert len(run_on(server, out="direct").requests) == len(proxy.requests)


def test_a_proxy_that_is_not_http_is_refused_by_name(monkeypatch):
    with serving(careful_model) as server:
        monkeypatch.setenv("ALL_PROXY", f"socks5://user:hunter2@127.0.0.1:{server.server_port}")
        run = run_on(server)
    assert (run.code, "NO_PROXY" in run.err, "hunter2" in run.err, run.requests) == (2, True, False, [])


@pytest.mark.skipif(not which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_checked_and_can_be_trusted(monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with serving(careful_model, tls) as server:
        command = ("run", "--model", "m", "--base-url", server.url.replace("http", "https"), *ONE_PAIR)
        refused = cli(*command)
        assert (refused.code, "SSL_CERT_FILE" in refused.err, server.requests) == (2, True, [])
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        assert cli(*command).code == 0

from support import command, write
from support.service import KEY


def test_doctor_explains_the_choice_and_hides_secrets(home):
    path = write(home / "app.properties", f"anthropic.api.key={KEY}\nclaude.effort=high")
    done = command(
        "doctor",
        env={"ZSMITH_CLAUDE_MODEL": "sonnet", "HTTPS_PROXY": "http://me:hush@proxy.test:1"},
    )
    assert done.returncode == 0 and KEY not in done.stdout and "hush" not in done.stdout
    for line in (
        "because claude.model is set in $ZSMITH_CLAUDE_MODEL",
        "claude-sonnet-5-6 over anthropic",
        f"claude.effort=high  ({path})",
        "proxy: http://proxy.test:1",
        "authorities",
        "libllama",
    ):
        assert line in done.stdout


def test_doctor_finds_what_is_wrong(home, work):
    write(
        home / "app.properties",
        f"antropic.api.ky={KEY}\nmodels.w.baseurl=x\nhttp.idle.timeout=soon",
    )
    write(work / "app.properties", "claude.host=x.test")
    done = command("doctor", env={"ZSMITH_LOG_SNK": "none", "ZSMITH_AGENT_TEMPERATURE": "hot"})
    assert done.returncode == 1 and KEY not in done.stdout
    for hint in (
        "mean anthropic.api.key?",
        "mean models.w.base_url?",
        "mean ZSMITH_LOG_SINK?",
        "a duration such as",
        "such as 0.7",
        "zsmith trust",
        "No model",
    ):
        assert hint in done.stdout


def test_a_password_with_any_sign_stays_hidden():
    proxy = {"https_proxy": "http://bob:hush/Xy@127.0.0.1:1"}
    urls = (
        "search.url=http://bob:p@sshush@127.0.0.1:1/s",
        "otlp.endpoint=http://127.0.0.1:1?a@b&hush",
    )
    done = command("doctor", *(f"-D{url}" for url in urls), env=proxy)
    assert "hush" not in done.stdout + done.stderr and "http://...@127.0.0.1:1/s" in done.stdout

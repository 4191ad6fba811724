"""An image is pasted into the real agents with Ctrl-V."""

import pytest

import test_claude_code as claude_code
import test_other_agents as others
from rig.clipboard import PNG, PNG_BASE64, Clipboard
from rig.laptop import wait_for
from rig.tmux import Tmux

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
claude_model, other_model = claude_code.model, others.model


def paste(user, model, profile, env, prompt, mark):
    Clipboard(user).copy(PNG, "image/png")
    model.serve()
    tmux = Tmux(user, "tmux", 120, 30, env)
    tmux.enter(f"agentjail {profile}")
    wait_for(lambda: prompt in tmux.screen(), others.AGENT_TIMEOUT)
    tmux.keys("-l", "look ")
    tmux.shows("look")
    tmux.keys("C-v")
    tmux.shows(mark)
    tmux.keys("-l", " here")
    tmux.shows("here")
    tmux.keys("Enter")
    tmux.shows("DONE")
    # The agent has read the clipboard at no other time, which would have raised a question.
    assert {line.get("answered_by") for line in user.audit("service")} == {"key"}


def test_claude_code_sends_it_to_the_model(user, claude_model):
    claude_code.skip_onboarding(user)
    paste(user, claude_model, "claude-code", claude_code.KEY, "❯", r"\[Image #1\]")
    assert PNG_BASE64 in claude_model.log.read_text()


def test_opencode_sends_it_to_the_model(user, other_model):
    paste(user, other_model, "opencode", {"OPENAI_API_KEY": "dummy"}, "Ask anything", r"\[Image 1")
    assert PNG_BASE64 in other_model.log.read_text()


def test_gemini_saves_it_and_names_it_to_the_model(user, other_model):
    """Gemini CLI 0.72 then leaves the file out of its request, with or without a jail."""
    paste(user, other_model, "gemini --skip-trust --sandbox=false", {"GEMINI_API_KEY": "dummy"},
          "Type your message", r"\[Image ")
    [saved] = user.home.rglob("clipboard-*.png")
    assert saved.read_bytes() == PNG and saved.name in other_model.log.read_text()

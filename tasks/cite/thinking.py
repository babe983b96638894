"""Keep a reasoning model's thinking apart from its answer."""

from typing import NamedTuple

from ..datasets.marked_texts.sourced import BadPrompt

MARKS = (  # what opens the thinking, and what closes it
    *((f"<{x}>", f"</{x}>") for x in ("think", "thinking", "thought", "reasoning", "seed:think")),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
)


class Reply(NamedTuple):
    answer: str
    thinking: str = ""
    lead: str = ""  # what the model is shown before the answer: the marks, with nothing between


def split_reply(prompt: str, reply: str, is_generated: bool) -> Reply:
    """Some chat templates open the thinking themselves, at the end of the `prompt`."""
    for opening, closing in MARKS:
        is_open, opens = prompt.rstrip().endswith(opening), reply.lstrip().startswith(opening)
        thinking, closed, answer = reply.lstrip().removeprefix(opening).partition(closing)
        if closed:
            space = answer[: len(answer) - len(answer.lstrip())]
            return Reply(
                answer.strip(), thinking.strip(), opening * (not is_open) + closing + space
            )
        if opens or (is_open and is_generated):
            advice = ". Raise --max-new-tokens" * is_generated
            raise BadPrompt(f"its reply ends before the thinking does, with no {closing}{advice}")
        if is_open:
            return Reply(reply.strip(), lead=f"{closing}\n\n")
    return Reply(reply.strip())

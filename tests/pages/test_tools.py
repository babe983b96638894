"""The fixtures of the page tests. CI also runs this without Chromium, and without axe-core."""


def test_a_barrier_is_found(screen, barriers):
    screen.goto("data:text/html,<html lang=en><title>A page</title><main><button></button></main>")
    assert {name for _, name, _ in barriers()} == {"button-name"}

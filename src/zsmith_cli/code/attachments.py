"""Images for a prompt: those that it names, and the one on the clipboard."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import time

from zsmith import (
    CONSOLE,
    CancelToken,
    Config,
    ConfigError,
    Launch,
    Model,
    ToolError,
    absolute_path,
    child_environment,
    image_blocks,
    image_type,
    make_private_folder,
    open_regular_file,
    run_process,
)

# As `/paste` writes it, and as terminals write a dropped file: quoted, or with escaped spaces.
MENTION = r"""\[#file:([^\]\n]+)\]|(?<!\w)'([^'\n]+)'|"([^"\n]+)"|((?:\\.|[^\s`(])+)"""
IMAGE_NAME = r"(?i).*\.(png|jpe?g|gif|webp)"
MAC_SCRIPT = "get the clipboard as «class PNGf»"
# The platform or the variable that shows a desktop, its program, and how that saves to "$1".
IMAGE_CLIPBOARDS = (
    ("darwin", "osascript", f"osascript -e '{MAC_SCRIPT}' | sed 's/.*PNGf//' | xxd -r -p"),
    ("WAYLAND_DISPLAY", "wl-paste", "wl-paste --type image/png"),
    ("DISPLAY", "xclip", "xclip -selection clipboard -target image/png -out"),
)


def named_images(prompt: str) -> dict[str, bool]:
    """Each path, and whether it was marked as an attachment."""
    paths: dict[str, bool] = {}
    for marked, single, double, bare in re.findall(MENTION, prompt):
        name = marked or single or double or re.sub(r"\\(.)", r"\1", bare).rstrip(".,;:!?)")
        if marked or (re.fullmatch(IMAGE_NAME, name) and os.path.isfile(absolute_path(name))):
            paths[absolute_path(name)] = bool(marked)
    return paths


def images_for(prompt: str, model: Model, config: Config) -> list[str]:
    """A mention such as "delete big.png" must not fail the prompt, so it costs only a warning."""
    chosen: list[str] = []
    for path, is_marked in named_images(prompt).items():
        try:
            if not (is_marked or model.takes_images):
                raise ConfigError(f"{model.name} takes no images.")
            image_blocks([] if is_marked else [*chosen, path], config)
            chosen.append(path)
        except ConfigError as error:
            CONSOLE.warn(f"{os.path.basename(path)} is not attached. {error}")
    return chosen


def clipboard_image(config: Config) -> str:
    """Save it, and return how a prompt names it."""
    here = (row for row in IMAGE_CLIPBOARDS if row[0] == sys.platform or os.environ.get(row[0]))
    line = next((line for _, program, line in here if shutil.which(program)), None)
    if not line:
        raise ToolError(
            "There is no clipboard here. Install wl-clipboard or xclip, or type a path."
        )
    folder = make_private_folder(config.agent_path("attachments"))
    path = os.path.join(folder, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.png")
    command = ["/bin/sh", "-c", f'umask 077; {line} > "$1"', "sh", path]
    run_process(Launch(command, child_environment(config)), 10, CancelToken())
    with contextlib.suppress(OSError):
        with open_regular_file(path) as file:
            if image_type(file.read(16)):
                return f"[#file:{path}]"
        os.unlink(path)
    raise ToolError("The clipboard holds no image. Copy one first.")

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
MENTION = (
    r"\[#file:([^\]\n]+)\]"  # [#file:a b.png]
    r"|(?<!\w)'([^'\n]+)'"  # 'a b.png'
    r'|"([^"\n]+)"'  # "a b.png"
    r"|((?:\\.|[^\s`(])+)"  # a\ b.png
)
IMAGE_NAME = r"(?i).*\.(png|jpe?g|gif|webp)"
ESCAPED_CHARACTER = r"\\(.)"
TRAILING_PUNCTUATION = ".,;:!?)"
CLIPBOARD_SECONDS = 10
SIGNATURE_BYTES = 16  # enough to tell an image's type
MAC_SCRIPT = "get the clipboard as «class PNGf»"
# The platform or the variable that shows a desktop, its program, and how that prints the image.
IMAGE_CLIPBOARDS = (
    ("darwin", "osascript", f"osascript -e '{MAC_SCRIPT}' | sed 's/.*PNGf//' | xxd -r -p"),
    ("WAYLAND_DISPLAY", "wl-paste", "wl-paste --type image/png"),
    ("DISPLAY", "xclip", "xclip -selection clipboard -target image/png -out"),
)


def named_images(prompt: str) -> dict[str, bool]:
    """Return the path of each image that a prompt names, and whether it is marked as attached."""
    paths: dict[str, bool] = {}
    for marked, single_quoted, double_quoted, bare in re.findall(MENTION, prompt):
        if marked:
            paths[absolute_path(marked)] = True
            continue
        name = single_quoted or double_quoted
        if not name:
            name = re.sub(ESCAPED_CHARACTER, r"\1", bare).rstrip(TRAILING_PUNCTUATION)
        if re.fullmatch(IMAGE_NAME, name) and os.path.isfile(absolute_path(name)):
            paths[absolute_path(name)] = False
    return paths


def images_for(prompt: str, model: Model, config: Config) -> list[str]:
    """Return the paths of the images to send with a prompt.

    A mention such as "delete big.png" must not fail the prompt, so it costs only a warning.
    """
    chosen: list[str] = []
    for path, is_marked in named_images(prompt).items():
        try:
            if not is_marked and not model.takes_images:
                raise ConfigError(f"{model.name} takes no images.")
            to_check = [] if is_marked else [*chosen, path]  # a marked one may fail the prompt
            image_blocks(to_check, config)  # raises if they cannot be sent
            chosen.append(path)
        except ConfigError as error:
            CONSOLE.warn(f"{os.path.basename(path)} is not attached. {error}")
    return chosen


def clipboard_image(config: Config) -> str:
    """Save the clipboard's image, and return how a prompt names it."""
    print_image = _clipboard_command()
    folder = make_private_folder(config.agent_path("attachments"))
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.png"
    path = os.path.join(folder, name)
    command = ["/bin/sh", "-c", f'umask 077; {print_image} > "$1"', "sh", path]
    run_process(Launch(command, child_environment(config)), CLIPBOARD_SECONDS, CancelToken())
    with contextlib.suppress(OSError):
        with open_regular_file(path) as file:
            if image_type(file.read(SIGNATURE_BYTES)):
                return f"[#file:{path}]"
        os.unlink(path)
    raise ToolError("The clipboard holds no image. Copy one first.")


def _clipboard_command() -> str:
    """Return the shell command that prints the clipboard's image on this desktop."""
    for desktop, program, command in IMAGE_CLIPBOARDS:
        is_this_desktop = desktop == sys.platform or os.environ.get(desktop)
        if is_this_desktop and shutil.which(program):
            return command
    raise ToolError("There is no clipboard here. Install wl-clipboard or xclip, or type a path.")

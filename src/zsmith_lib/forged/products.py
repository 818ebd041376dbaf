"""Keeping the products of earlier runs, which a tool may open by name and overwrite."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator

from ..base.errors import reason_of
from ..base.files import is_inside, open_regular_file, remove_tree
from ..base.text import counted
from .sweep import copy_without_overwriting
from .toolbox import own_path

_EARLIER_PRODUCTS = "earlier"
_MOST_SAFEGUARDED_BYTES = 200_000_000
_COMPARED_BYTES = 1 << 20


@contextlib.contextmanager
def keeping_products(folder: str, tell: Callable[[str], object]) -> Iterator[None]:
    """Put each product that is overwritten or removed meanwhile into `products/earlier`."""
    import shutil
    import tempfile

    products = os.path.realpath(own_path(folder, "products"))
    names, unguarded = _products_to_keep(products)
    if unguarded:
        files = counted(unguarded, "product")
        tell(f"A tool could overwrite {files} past the newest 200 MB. Move them to keep them safe.")
    copies = tempfile.mkdtemp(prefix="zsmith-")
    for name in names:
        try:
            os.makedirs(os.path.dirname(os.path.join(copies, name)), exist_ok=True)
            shutil.copy2(os.path.join(products, name), os.path.join(copies, name))
        except OSError as error:
            tell(f"A tool could overwrite products/{name}, which has no copy: {reason_of(error)}.")
    try:
        yield
    finally:
        _put_back(names, copies, products, tell)


def _put_back(names: list[str], copies: str, products: str, tell: Callable[[str], object]) -> None:
    """Store the copies of what was lost. They are removed only if all of that has worked."""
    try:
        for name in names:
            kept = _keep_if_lost(os.path.join(copies, name), products, name)
            if kept:
                new_name = os.path.relpath(kept, products)
                tell(f"The earlier products/{name} is now products/{new_name}.")
    except OSError as error:
        tell(f"Earlier products cannot be put back ({reason_of(error)}). They are in {copies}.")
    else:
        remove_tree(copies)


def _products_to_keep(products: str) -> tuple[list[str], int]:
    """Return the newest products that fit the limit, and how many others there are."""
    found = []
    for parent, subfolders, names in os.walk(products):
        if parent == products and _EARLIER_PRODUCTS in subfolders:
            subfolders.remove(_EARLIER_PRODUCTS)
        for name in names:
            path = os.path.join(parent, name)
            with contextlib.suppress(OSError):
                if os.path.isfile(path) and not os.path.islink(path):
                    found.append((os.path.getmtime(path), os.path.getsize(path), path))
    kept = []
    room = _MOST_SAFEGUARDED_BYTES
    for _, size, path in sorted(found, reverse=True):
        if size <= room:
            room -= size
            kept.append(os.path.relpath(path, products))
    return kept, len(found) - len(kept)


def _keep_if_lost(copy: str, products: str, name: str) -> str:
    """Store a product's copy, unless the product still starts with it. Return its new path."""
    if not os.path.exists(copy) or _starts_with(os.path.join(products, name), copy):
        return ""
    wanted = os.path.join(products, _EARLIER_PRODUCTS, name)
    if not is_inside(os.path.realpath(os.path.dirname(wanted)), products):  # the tool left a link
        wanted = os.path.join(products, f"{_EARLIER_PRODUCTS}-{os.path.basename(name)}")
    os.makedirs(os.path.dirname(wanted), exist_ok=True)
    return copy_without_overwriting(copy, wanted)


def _starts_with(path: str, copy: str) -> bool:
    """Say whether a file still begins with all that its copy holds, as after appending to it."""
    with contextlib.suppress(OSError), open_regular_file(path) as now, open(copy, "rb") as before:
        while block := before.read(_COMPARED_BYTES):
            if now.read(len(block)) != block:
                return False
        return True
    return False

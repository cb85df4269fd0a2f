"""The words that describe an item: its title, or else its label if that is not a code."""

import re
from itertools import batched

from lookalike.gallery.results import Item
from lookalike.gallery.storage import Repository
from lookalike.gallery.storage.records import fold_text
from lookalike.models import Model

BATCH_SIZE = 64
MAX_WORD_COUNT = 64
MIN_WORD_LENGTH = 3


def split_words(text: str) -> list[str]:
    """Split at spaces, punctuation and the capitals of camel case. Decimal numbers stay whole."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text.encode(errors="ignore").decode())
    separators = r"[\0-\x24&-+\-/:-@\[-`{-\x7f\s]+|[.,](?!\d)"
    return [word for word in re.split(separators, fold_text(text)) if word][:MAX_WORD_COUNT]


def _is_word(token: str) -> bool:
    if not token.isascii():
        return not any(map(str.isdigit, token))
    return token.isalpha() and len(token) >= MIN_WORD_LENGTH and bool(set(token) & set("aeiouy"))


def describe_item(item: Item) -> str:
    """Return an empty text for a label such as `051` or `KX-2041`, which says nothing."""
    if item.title:
        return " ".join(split_words(item.title))
    tokens = split_words(item.label or "")
    words = list(filter(_is_word, tokens))
    if len(words) > 1:
        return " ".join(tokens)
    # One word beside a number, as in `item-051`, is a prefix of a code.
    return "" if any(re.search(r"\d", token) for token in tokens) else "".join(words)


def refresh_text_vectors(repository: Repository, model: Model) -> None:
    """Embed the words of new and edited items, so that an image search needs no text tower."""
    if not model.has_text_tower:
        return
    features = repository.features
    for ids in batched(features.list_ids_without_words(), BATCH_SIZE, strict=False):
        texts = {item.id: describe_item(item) for item in repository.get_items(ids)}
        vectors = {text: features.find_text_vector(text) for text in set(texts.values()) if text}
        if new_texts := [text for text, vector in vectors.items() if vector is None]:
            vectors.update(zip(new_texts, model.text_encoder.encode(new_texts), strict=True))
        with repository.transaction(write=True):
            for item in repository.get_items(ids):
                if (text := describe_item(item)) == texts.get(item.id):  # else edited meanwhile
                    features.write_words(item.id, text, vectors.get(text))

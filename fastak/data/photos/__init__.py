"""Lists image files, and decodes their pixels."""

from fastak.data.photos._cache import Decoding
from fastak.data.photos._decoding import SUFFIXES, ResizeOptions, suitable_size, white_of
from fastak.data.photos._files import (
    PhotoColumn,
    Photos,
    image_column,
    list_images,
    locate,
    open_photos,
)

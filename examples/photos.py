# %% [markdown]
# # Your own photos
#
# Put the photos of each class in a folder with that class's name. Sizes and formats may be mixed.
# Until you set `train` and `new` to your own, this uses the ants and bees that PyTorch's tutorial
# took from ImageNet.

# %%
import matplotlib.pyplot as plt
import numpy as np
from _setup import SCALE, ak, fetch
from PIL import Image, ImageOps

url = "https://download.pytorch.org/tutorial/hymenoptera_data.zip"
folder = fetch("ants_bees", url, "hymenoptera_data")
train, new = folder / "train", folder / "val"

# %% [markdown]
# A few dozen photos are enough, because the search starts from a pretrained ResNet. It says what
# it downloads.

# %%
model = ak.ImageClassifier(time_limit=60 * SCALE, seed=0).fit(train)

# %%
files = np.random.default_rng(0).permutation(ak.list_images(new))[:12].tolist()
figure, grid = plt.subplots(2, 6, figsize=(11, 4.2), layout="constrained")
for axes, file, row in zip(grid.flat, files, model.predict_proba(files), strict=False):
    axes.imshow(ImageOps.fit(Image.open(file).convert("RGB"), (200, 200)))
    axes.set_title(f"{model.classes_[row.argmax()]}, {row.max():.0%}", parse_math=False)
    axes.axis("off")
plt.show()

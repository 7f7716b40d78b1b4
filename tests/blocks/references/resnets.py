"""fastak's pretrained ResNets against timm's, and the logits that the tests compare with.

Usage: KERAS_BACKEND=torch python -m tests.blocks.references.resnets PHOTO_FOLDER  (needs timm)
"""

import json
import sys

import keras
import numpy as np
import timm
import torch

import fastak as ak
from fastak.blocks.pretrained._timm import TimmResNet
from fastak.layers._preprocessing import ToColour
from tests.helpers import ROOT


def theirs(model, images):
    settings = model.pretrained_cfg
    x = (images / 255 - settings["mean"]) / settings["std"]
    with torch.no_grad():
        return model(torch.tensor(x, dtype=torch.float32).permute(0, 3, 1, 2)).numpy()


def main(folder):
    print("The largest difference from timm in any logit")
    photos = ak.image_dataset_from_directory(folder, 16, image_size=224, shuffle=False)[0][0]
    y, x, channel = np.mgrid[:128, :128, :3]
    pattern, recorded = ((x * (channel + 1) + y * x // 16) % 256)[None], {}
    for depth in (18, 50):
        reference = timm.create_model(f"resnet{depth}.a1_in1k", pretrained=True).eval()
        network = TimmResNet(f"resnet{depth}", None)
        model = network.load_into(network.build((224, 224, 3)))
        with torch.no_grad():
            maps = model(ToColour(1 / 255, 0, *network.scaling)(photos.astype("float32")))
            ours = reference.fc(keras.ops.mean(maps, (1, 2))).numpy()
        print(f"ResNet-{depth}", f"{np.abs(ours - theirs(reference, photos)).max():.1e}")
        recorded[depth] = [round(float(v), 4) for v in theirs(reference, pattern)[0, ::50]]
    (ROOT / "tests" / "blocks" / "timm_logits.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

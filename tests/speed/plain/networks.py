"""The backbones from torch's own layers, or MONAI's."""

from itertools import pairwise

from torch import nn

FEATURES = 88


def sfcn():
    layers = []
    for inputs, outputs in pairwise((1, 32, 64, 128, 256, 256)):
        convolution = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm3d(outputs), nn.MaxPool3d(2), nn.ReLU(inplace=True)]
    layers += [nn.Conv3d(256, FEATURES, 1, bias=False), nn.BatchNorm3d(FEATURES), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten())


def backbone(name):
    from monai.networks import nets

    if name == "sfcn":
        return sfcn()
    if name == "densenet121":
        return nets.DenseNet121(spatial_dims=3, in_channels=1, out_channels=FEATURES)
    if name == "deepbrainnet":
        from kdbench.backbones.deepbrainnet import DeepBrainNet

        return with_plain_layers(DeepBrainNet((1,)))
    return getattr(nets, name)(
        n_input_channels=1, num_classes=FEATURES, conv1_t_stride=2, bias_downsample=False
    )


def with_plain_layers(network):
    """A kdbench backbone, without its fast paths."""
    for module in network.modules():
        for plain in (nn.Conv3d, nn.Sequential):
            if isinstance(module, plain):
                module.__class__ = plain
    return network


class Network(nn.Module):
    def __init__(self, body, width, outputs, head_layers):
        super().__init__()
        hidden = [[nn.Linear(width, width), nn.ReLU()] for _ in range(head_layers - 1)]
        self.body = body
        self.head = nn.Sequential(*(one for pair in hidden for one in pair))
        self.head.append(nn.Linear(width, outputs))

    def forward(self, inputs):
        features = self.body(inputs)
        return self.head(features).float(), features.float()

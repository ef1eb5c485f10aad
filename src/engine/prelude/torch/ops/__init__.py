"""`torch.ops`, of which there is only `aten`."""

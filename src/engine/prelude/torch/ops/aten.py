"""`torch.ops.aten`: every NAME is that operator. Its arguments choose the overload."""

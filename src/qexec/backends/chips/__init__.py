"""Running on a device with a layout and a calibration: real, or emulated."""

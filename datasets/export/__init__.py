"""Reading a hospital's export: its layout, then its names, values and times, then the tensor."""

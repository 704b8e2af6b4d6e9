"""Why a model answers as it does. Each method gives a table, and pictures are made from those."""

"""Trees with many branches, as in C4.5. Each kernel takes many nodes at once."""

from fastml._cpu.c45.dividing import Division, divide
from fastml._cpu.c45.nodes import LEAF, NODE, Cases
from fastml._cpu.c45.searching import Rules, Table, search
from fastml._cpu.c45.walking import class_shares

__all__ = ["LEAF", "NODE", "Cases", "Division", "Rules", "Table", "class_shares", "divide", "search"]

"""A shape rule for each op, one family to a module."""

from symshape.base.families import import_families

import_families(__name__)

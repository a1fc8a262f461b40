"""The ground floor: lengths, padding, packing, ordering and masked operations."""

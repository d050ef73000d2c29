"""Read, write and check stored folders, and write single files safely."""

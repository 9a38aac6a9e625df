"""From a scan file to the array that networks see."""

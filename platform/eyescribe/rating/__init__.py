"""Reader studies: specialists rate reports from 1 to 5 in a browser."""

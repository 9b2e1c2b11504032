"""Who a patient is, what is taken out of their records, and what may leave the site."""

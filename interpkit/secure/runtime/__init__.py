"""Running graphs: schedules, the three roles, and sessions between them."""

"""tfprof's views and options: parameters, FLOPs, time and memory as trees."""

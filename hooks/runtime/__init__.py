"""What joins the schedule, a loop, a back end and the hooks inside a training process."""

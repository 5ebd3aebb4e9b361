"""What wires the layers together: a station's settings and services, the demo and the doctor."""

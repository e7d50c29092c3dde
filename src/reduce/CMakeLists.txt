plait_layer(plait_reduce SOURCES portable.c select.c USES plait_base)

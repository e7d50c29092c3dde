plait_layer(plait_rendezvous
    SOURCES guest.c id.c launcher.c meeting.c
        usher.c
    USES plait_base)

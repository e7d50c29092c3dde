plait_layer(plait_rendezvous
    SOURCES dialler.c directory.c file.c host.c id.c launcher.c meeting.c names.c place.c pmix.c
        porch.c post.c protocol.c roster.c search.c tree.c venue.c
    USES plait_link_ip ${CMAKE_DL_LIBS})

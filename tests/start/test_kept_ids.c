/* The ids in version-4/ are never made anew. A Plait of that protocol must find the same meeting in
 * them. A later one must still know them for ids, so that it names their version and replaces them.
 */
#include "base/error.h"
#include "link/ip/handshake.h"
#include "rendezvous/id.h"
#include "rendezvous/post.h"
#include "support/cmocka.h"

#include <string.h>

#define KEPT_VERSION 4

/* False if this Plait speaks a later protocol, and has said so. */
static bool open_kept(const char *path, plait_unique_id *id, plait_venue *venue)
{
    plait_post post = plait_post_in_file(path);
    *id = (plait_unique_id){0};
    assert_int_equal(post.get(&post, id), PLAIT_OK);
    plait_status status = plait_venue_from_id(id, venue);
    if (PLAIT_WIRE_VERSION == KEPT_VERSION) {
        assert_int_equal(status, PLAIT_OK);
        return true;
    }
    assert_int_equal(status, PLAIT_ERR_UNSUPPORTED);
    assert_non_null(strstr(plait_last_error(), "made for protocol version 4,"));
    return false;
}

static void expect_secret(const plait_secret *secret, int key_byte)
{
    plait_key key;
    memset(&key, key_byte, sizeof key);
    plait_secret wanted = plait_secret_of_key(&key);
    assert_memory_equal(secret, &wanted, sizeof wanted);
}

static void an_id_of_a_process_keeps_its_door_keys_and_run(void **state)
{
    (void)state;
    plait_unique_id id;
    plait_venue venue;
    if (!open_kept(KEPT_FOLDER "/door.id", &id, &venue)) {
        return;
    }
    const plait_door *door = &venue.directory.door;
    assert_int_equal(venue.kind, PLAIT_VENUE_DIRECTORY);
    assert_int_equal(door->port, 4000);
    assert_int_equal(door->count, 3);
    assert_string_equal(plait_ip_text(door->ips[0]).text, "192.0.2.1");
    assert_string_equal(plait_ip_text(door->ips[1]).text, "2001:db8::1");
    assert_string_equal(plait_ip_text(door->ips[2]).text, "192.0.2.2");
    expect_secret(&venue.secret, 0x11);
    expect_secret(&venue.directory.secret, 0x22);
    assert_false(plait_id_is_of_other_run(&id, 7));
    assert_true(plait_id_is_of_other_run(&id, 8));
}

static void an_id_of_an_address_keeps_its_host_and_port(void **state)
{
    (void)state;
    plait_unique_id id;
    plait_venue venue;
    if (!open_kept(KEPT_FOLDER "/address.id", &id, &venue)) {
        return;
    }
    assert_int_equal(venue.kind, PLAIT_VENUE_ADDRESS);
    assert_string_equal(venue.host.name, "node1");
    assert_int_equal(venue.host.ports[0], 29500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_of_a_process_keeps_its_door_keys_and_run),
        cmocka_unit_test(an_id_of_an_address_keeps_its_host_and_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

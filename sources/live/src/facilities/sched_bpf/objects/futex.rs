//! What the arguments of a futex wait, and the words beside the futex, say about it.
//!
//! The layouts are glibc's on 64-bit machines, which are part of its ABI.

use prof_core::object::Role;

use super::super::shared::Object;

/// The value of a plain lock that is taken, and has waiters.
const CONTENDED: u32 = 2;
/// The value of either futex of a rwlock that a writer has, when it has waiters.
const WRITTEN: u32 = 3;
/// The flags in a mutex's `__kind`: its type, robustness, protocol, sharing and elision.
const MUTEX_KINDS: u32 = 0x3f3;

/// How many words [`owner`] looks at, from the futex on.
pub(super) const WORDS: usize = 5;

/// Whether the lock's holder runs at its waiter's priority.
pub(super) fn lends_priority(object: &Object) -> bool {
    let inheriting = [libc::FUTEX_LOCK_PI, libc::FUTEX_LOCK_PI2, libc::FUTEX_WAIT_REQUEUE_PI];
    inheriting.contains(&command(object))
}

pub(super) fn is_private(object: &Object) -> bool {
    object.operation.cast_signed() & libc::FUTEX_PRIVATE_FLAG != 0
}

fn command(object: &Object) -> i32 {
    object.operation.cast_signed() & libc::FUTEX_CMD_MASK
}

/// The futex of such a lock holds its owner's id.
fn holds_owner(object: &Object) -> bool {
    let is_robust = object.value & libc::FUTEX_WAITERS != 0
        && (1..1 << 22).contains(&(object.value & libc::FUTEX_TID_MASK));
    is_robust || [libc::FUTEX_LOCK_PI, libc::FUTEX_LOCK_PI2].contains(&command(object))
}

/// Conditions and semaphores wait with a bit set, or for another value.
pub(super) fn role(object: &Object) -> Role {
    let is_plain = command(object) == libc::FUTEX_WAIT && object.value == CONTENDED;
    if is_plain && object.is_timed == 0 || holds_owner(object) { Role::Held } else { Role::None }
}

/// The thread that the wait is for, by its id in its own pid namespace.
pub(super) fn owner(object: &Object, words: [u32; WORDS]) -> Option<(Role, u32)> {
    let is_tid = |word: u32| (1..1 << 22).contains(&word);
    let found = match words {
        [word, ..] if holds_owner(object) => (Role::Held, word & libc::FUTEX_TID_MASK),
        [word, ..] if word != object.value => return None,
        [CONTENDED, _, owner, users, kind] if is_tid(users) && kind & !MUTEX_KINDS == 0 => {
            (Role::Held, owner)
        }
        // Readers wait on one word, and writers on the next. Padding follows, then the writer.
        [WRITTEN, 0, 0, writer, 0 | 1] | [WRITTEN, 1 | WRITTEN, 0, 0, writer] => {
            (Role::Held, writer)
        }
        // The kernel clears the word when the thread whose id it holds exits.
        [tid, ..] if tid > WRITTEN && !is_private(object) => (Role::Join, tid),
        _ => return None,
    };
    is_tid(found.1).then_some(found)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn wait(operation: i32, value: u32) -> Object {
        Object { operation: operation.cast_unsigned(), value, ..Object::zeroed() }
    }

    #[test]
    fn only_a_lock_that_keeps_its_owner_has_one() {
        let private = |command| command | libc::FUTEX_PRIVATE_FLAG;
        let (plain, bits) = (private(libc::FUTEX_WAIT), private(libc::FUTEX_WAIT_BITSET));
        let held = Some((Role::Held, 77));
        assert_eq!(owner(&wait(plain, 2), [2, 0, 77, 1, 0]), held);
        assert_eq!(owner(&wait(bits, 3), [3, 3, 0, 0, 77]), held);
        assert_eq!(owner(&wait(bits, 3), [3, 0, 0, 77, 0]), held);
        assert_eq!(owner(&wait(libc::FUTEX_LOCK_PI, 0), [77 | 1 << 31, 0, 0, 0, 0]), held);
        let join = wait(libc::FUTEX_WAIT_BITSET, 77);
        assert_eq!(owner(&join, [77, 0, 0, 0, 0]), Some((Role::Join, 77)));
        // An arena of malloc's, a lock that has been released, and a condition.
        assert_eq!(owner(&wait(plain, 2), [2, 0, 1, 0, 0]), None);
        assert_eq!(owner(&wait(plain, 2), [0, 0, 77, 1, 0]), None);
        assert_eq!(owner(&wait(bits, 0), [0, 0, 77, 1, 0]), None);
        assert_eq!([wait(plain, 2), wait(bits, 2)].map(|it| role(&it)), [Role::Held, Role::None]);
    }
}

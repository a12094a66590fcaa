//! What a cgroup's path says that it is: a container, a pod or a systemd unit.

/// As `docker ps` and `crictl ps` show it.
const SHORT_ID: usize = 12;
const ID_DIGITS: usize = 64;
const UID_LENGTH: usize = 36;

/// Runtimes call it `ID`, or under systemd `RUNTIME-ID.scope`.
fn container(name: &str) -> Option<&str> {
    let id = name.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    (id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| &id[..SHORT_ID])
}

/// The kubelet calls it `podUID`, or under systemd `kubepods-CLASS-podUID.slice`, with `_` for `-`.
fn pod(name: &str) -> Option<String> {
    let (_, uid) = name.trim_end_matches(".slice").rsplit_once("pod")?;
    let is_uid = uid.len() == UID_LENGTH
        && uid.chars().all(|one| one.is_ascii_hexdigit() || "-_".contains(one));
    is_uid.then(|| uid.replace('_', "-"))
}

/// The words for the cgroup with this path.
pub(crate) fn cgroup(path: &str) -> String {
    let last = path.rsplit('/').next().unwrap_or_default();
    match (container(last), path.split('/').find_map(pod)) {
        (Some(container), Some(pod)) => format!("container {container} in pod {pod}"),
        (Some(container), None) => format!("container {container}"),
        (None, Some(uid)) if pod(last).is_some() => format!("pod {uid}"),
        _ if [".service", ".scope", ".slice"].iter().any(|end| last.ends_with(end)) => {
            format!("the unit {last}")
        }
        _ => format!("cgroup {path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_and_driver() {
        let (id, uid) = ("0123456789abcdef".repeat(4), "8d1c2a54-7f3e-4b1a-9c0d-5e6f7a8b9c0d");
        let slice = format!(
            "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice",
            uid.replace('-', "_")
        );
        let in_pod = format!("container 0123456789ab in pod {uid}");
        for (path, words) in [
            (format!("{slice}/cri-containerd-{id}.scope"), &*in_pod),
            (format!("/kubepods/besteffort/pod{uid}/{id}"), &in_pod),
            (slice.clone(), &format!("pod {uid}")),
            (format!("/system.slice/docker-{id}.scope"), "container 0123456789ab"),
            (format!("/docker/{id}"), "container 0123456789ab"),
            ("/system.slice/nginx.service".into(), "the unit nginx.service"),
            (
                "/system.slice/nginx.service/workers".into(),
                "cgroup /system.slice/nginx.service/workers",
            ),
            ("/ipod".into(), "cgroup /ipod"),
        ] {
            assert_eq!(cgroup(&path), words);
        }
    }
}

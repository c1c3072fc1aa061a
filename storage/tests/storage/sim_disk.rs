//! The simulated disk must be as cruel as it claims, or the tests on it show nothing.

use std::collections::BTreeSet;
use std::path::Path;

use skidway_storage::sim::SimDisk;
use skidway_storage::write_atomically;

/// Every content that `/f` has after a power cut, over many seeds.
fn outcomes(disk: &SimDisk) -> BTreeSet<Option<Vec<u8>>> {
    let outcome = |seed| {
        let disk = disk.fork(seed);
        disk.cut_power();
        disk.mount().read(Path::new("/f")).ok()
    };
    (0..200).map(outcome).collect()
}

#[test]
fn a_power_cut_keeps_any_subset_of_unsynced_pages_and_names() {
    let (disk, path) = (SimDisk::new(0), Path::new("/f"));
    let file = disk.mount().create(path).unwrap();
    file.write_at(&[1; 256], 0).unwrap();
    file.sync().unwrap();
    assert_eq!(outcomes(&disk), [None, Some(vec![1; 256])].into());

    disk.mount().sync_directory(Path::new("/")).unwrap();
    file.write_at(&[2; 512], 256).unwrap();
    let found = outcomes(&disk);
    assert!(found.iter().all(|bytes| bytes.as_ref().unwrap().starts_with(&[1; 256])));
    assert!(found.contains(&Some([[1; 256], [0; 256], [2; 256]].concat())) && found.contains(&Some(vec![1; 256])));
}

#[test]
fn a_kill_keeps_the_page_cache_and_silences_the_old_process() {
    let (disk, path) = (SimDisk::new(0), Path::new("/f"));
    let file = disk.mount().create(path).unwrap();
    file.write_at(b"kept", 0).unwrap();
    disk.kill();
    assert!(file.write_at(b"late", 0).is_err());
    assert_eq!(disk.mount().read(path).unwrap(), b"kept");
    disk.wipe();
    assert!(disk.mount().read(path).is_err());
}

#[test]
fn a_sync_after_a_failed_one_succeeds_without_saving_the_pages() {
    let disk = SimDisk::new(0);
    write_atomically(&*disk.mount(), Path::new("/f"), b"").unwrap();
    let file = disk.mount().open(Path::new("/f")).unwrap();
    file.write_at(&[1; 8192], 0).unwrap();
    disk.fail_after_syncs(0);
    disk.set_sync_delay_ms(40);
    assert!(file.sync().is_err() && file.sync().is_ok());
    assert_eq!((disk.take_delay_ms(), disk.take_delay_ms()), (80, 0));
    assert_eq!(disk.mount().read(Path::new("/f")).unwrap(), [1; 8192]);
    assert!(outcomes(&disk).iter().all(|bytes| bytes.as_ref().unwrap().contains(&0)));
}

#[test]
fn an_atomic_write_leaves_the_old_bytes_or_the_new() {
    let (old, new) = (Some(vec![1; 600]), Some(vec![2; 900]));
    for step in 0..=5 {
        let disk = SimDisk::new(step);
        write_atomically(&*disk.mount(), Path::new("/f"), &[1; 600]).unwrap();
        disk.kill_after_steps(step);
        let is_done = write_atomically(&*disk.mount(), Path::new("/f"), &[2; 900]).is_ok();
        assert_eq!(is_done, step == 5);
        assert!(outcomes(&disk).iter().all(|bytes| *bytes == new || (*bytes == old && !is_done)));
    }
}

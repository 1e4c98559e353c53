//! OME-Zarr between 0.4 and 0.5.

use zarr_meta::ZarrFormat::{V2, V3};
use zarr_meta::{GroupMetadata, ZarrFormat, adapt_ome};

use super::*;

type Nodes = Vec<(&'static str, NodeMetadata)>;

fn group(attributes: Value) -> NodeMetadata {
    let mut group = GroupMetadata::new(V2);
    *group.attributes_mut() = attributes.as_object().unwrap().clone();
    group.into()
}

fn pyramid() -> Value {
    let level = json!({"path": "./0", "coordinateTransformations": [{"type": "scale", "scale": [1.0, 1.0]}]});
    json!({"axes": [{"name": "y", "type": "space"}, {"name": "x", "type": "space"}], "datasets": [level]})
}

fn at_version(member: Value, version: &str) -> Value {
    merged(member, json!({"version": version}))
}

fn converted(mut nodes: Nodes, format: ZarrFormat) -> Nodes {
    adapt_ome(nodes.iter_mut().map(|(path, node)| (*path, node)), format);
    let convert = |node| match node {
        NodeMetadata::Array(array) => reopened(array.into_format(format).unwrap()),
        NodeMetadata::Group(group) => reopened(group.into_format(format)),
    };
    nodes.into_iter().map(|(path, node)| (path, convert(node))).collect()
}

#[test]
fn a_plate_of_labelled_images_converts_both_ways() -> Result<()> {
    let level = || v2(json!({"dtype": "|u1", "fill_value": 0, "dimension_separator": "/"})).map(Into::into);
    let (plate, well) = (json!({"wells": [{"path": "A/1"}]}), json!({"images": [{"path": "0"}]}));
    let now = |member: &Value| at_version(member.clone(), "0.4");
    let old: Nodes = vec![
        ("", group(json!({"plate": now(&plate), "bioformats2raw.layout": 3, "note": 1}))),
        ("OME", group(json!({"series": ["A/1/0"]}))),
        ("A/1", group(json!({"well": now(&well), "labels": ["mine"]}))),
        ("A/1/0", group(json!({"multiscales": [now(&pyramid())], "omero": now(&json!({"channels": []}))}))),
        ("A/1/0/labels", group(json!({"labels": ["cells"]}))),
        (
            "A/1/0/labels/cells",
            group(json!({"multiscales": [now(&pyramid())], "image-label": now(&json!({}))})),
        ),
        ("A/1/0/0", level()?),
        ("A/1/0/labels/cells/0", level()?),
    ];
    let new = converted(old.clone(), V3);
    let ome = |members| json!({"ome": at_version(members, "0.5")});
    assert_eq!(
        new.iter().map(|(_, node)| json!(node.attributes())).collect::<Vec<_>>(),
        [
            merged(ome(json!({"plate": plate, "bioformats2raw.layout": 3})), json!({"note": 1})),
            ome(json!({"series": ["A/1/0"]})),
            merged(ome(json!({"well": well})), json!({"labels": ["mine"]})),
            ome(json!({"multiscales": [pyramid()], "omero": {"channels": []}})),
            ome(json!({"labels": ["cells"]})),
            ome(json!({"multiscales": [pyramid()], "image-label": {}})),
            json!({}),
            json!({}),
        ]
    );
    for (_, node) in &new[6..] {
        assert!(
            matches!(node, NodeMetadata::Array(array) if array.dimension_names() == [Some("y"), Some("x")])
        );
    }
    assert_eq!(converted(old.clone(), V2), old);
    assert_eq!(converted(new, V2), old);
    Ok(())
}

#[test]
fn other_versions_and_lookalikes_are_left_alone() {
    for attributes in [
        json!({"multiscales": [at_version(pyramid(), "0.3")]}),
        json!({"multiscales": [{"datasets": [{"path": "0"}], "type": "reduce"}]}),
        json!({"labels": ["a"], "series": ["b"], "well": "deep", "plate": {"steel": true}}),
        json!({"ome": {"version": "0.6", "multiscales": [pyramid()]}}),
    ] {
        let new = converted(vec![("labels", group(attributes.clone()))], V3);
        assert_eq!(json!(new[0].1.attributes()), attributes);
        assert_eq!(json!(converted(new, V2)[0].1.attributes()), attributes);
    }
}

#[test]
fn a_list_of_labels_needs_no_version() {
    let mut labels = GroupMetadata::new(V3);
    labels.attributes_mut().insert("ome".into(), json!({"labels": ["cells"]}));
    let old = converted(vec![("labels", labels.into())], V2);
    assert_eq!(json!(old[0].1.attributes()), json!({"labels": ["cells"]}));
}

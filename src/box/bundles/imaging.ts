// What pulls, unpacks, pushes and deletes images, and makes them of boxes.
export {};
